"""The ids of the bot's orders. They outlive a lost ledger, so each says which portfolio sent it."""

import re

from storage.ledger.records import MAIN, Portfolio

PREFIX = "kb-"
# Releases up to 0.2.0 named no portfolio.
WITH_SENDER = re.compile(rf"{PREFIX}(?P<sender>[a-z0-9_+-]+)-[0-9a-f]{{8}}-[^a-z]+-(?:buy|sell)-\d+")


def client_id(sender: str, run_id: str, symbol: str, side: str, attempt: int) -> str:
    """For example, kb-momentum-3f9a1c22-AAPL-buy-1."""
    return f"{PREFIX}{sender}-{run_id}-{symbol}-{side}-{attempt}"


def sender_name(portfolio: Portfolio) -> str:
    """The name that a portfolio began with. Its id keeps that name, so a rename does not change it."""
    name = portfolio.id.removeprefix(portfolio.account).replace(":", "")
    return name if name.strip("+") else MAIN + name


def sender_of(order_id: str) -> str | None:
    """The `sender_name` in an order's client id, if it has one."""
    return found["sender"] if (found := WITH_SENDER.fullmatch(order_id)) else None
