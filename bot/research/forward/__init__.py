"""Judges a live record: whether it shows an edge, and whether it behaves as its backtest promised."""

from bot.research.forward.judge import judge_portfolio

__all__ = ["judge_portfolio"]
