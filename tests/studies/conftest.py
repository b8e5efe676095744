from tests.bot.conftest import alpaca, ledger, slack, smtp

__all__ = ["alpaca", "ledger", "slack", "smtp"]
