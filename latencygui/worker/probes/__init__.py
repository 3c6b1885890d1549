"""What runs beside the model."""
