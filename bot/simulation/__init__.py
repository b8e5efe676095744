"""The simulated clock and market, and the loop that replay and backtest share."""
