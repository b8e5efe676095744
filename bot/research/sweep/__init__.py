"""A backtest for each combination of settings."""
