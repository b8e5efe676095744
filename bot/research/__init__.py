"""Backtests and the evidence drawn from them."""
