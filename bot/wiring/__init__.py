"""Builds traders. Live, dry run, replay and backtest differ only in what they are handed here."""
