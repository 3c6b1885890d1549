"""Reads what torch.save or pickle.dump wrote, and decides when that needs consent."""
