"""Brings each portfolio's forward verdict up to date, once trading is done."""

from collections.abc import Mapping
from typing import Any

from bot.decision.decider import Decider
from bot.ledger import open_ledger
from bot.portfolios import Roster
from bot.research.forward import judge_portfolio


def judge_portfolios(roster: Roster, deciders: Mapping[str, object], *, expect: bool = True) -> None:
    """All of the home's, since a new version of any widens every interval. Only `expect` runs backtests."""
    shared: dict[Any, Any] = {}
    with open_ledger(roster.settings) as ledger:
        for name, portfolio in ledger.named().items():
            decider, settings = deciders.get(name), roster.portfolios.get(name, roster.settings)
            own = decider if isinstance(decider, Decider) else None
            judge_portfolio(ledger, portfolio.id, settings, own, shared, expect=expect)
