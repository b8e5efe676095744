"""The daemon's third job: the forward verdicts, and the backtests that records are held against."""

from typing import Any

from bot.portfolios import Roster
from bot.wiring.deciders import shared_deciders
from bot.wiring.judging import judge_portfolios


def judge(roster: Roster) -> dict[str, Any]:
    deciders = shared_deciders(roster.portfolios, None, None)
    for expect in (False, True):  # so that no slow backtest delays a verdict
        judge_portfolios(roster, deciders, expect=expect)
    return {"status": "ok"}
