"""The plots, and the data behind them."""
