"""The live record against a backtest of the same dates."""
