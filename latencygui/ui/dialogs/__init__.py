"""Holds the dialogs. None blocks, so measuring and painting go on behind them."""
