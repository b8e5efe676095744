"""Plug-in strategies for the research tests: an honest one, and several that cheat."""

import os
import random
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import SecretStr

from strategies.base import Selection, Strategy
from strategies.settings import SeededSettings, StrategySettings


def hold_best(scores, count=8):
    best = scores.dropna().nlargest(count).index
    return Selection(weights=dict.fromkeys(best, 1 / count))


def loader():
    """The view holds only copies of the past, so a cheat has to climb the stack to the loaded data."""
    frame = sys._getframe()
    while not hasattr(decider := frame.f_locals.get("self"), "loader"):
        frame = frame.f_back
    return decider.loader


def whole_market():
    return loader()._market


class MomentumSettings(StrategySettings):
    lookback: int = 251


class Momentum(Strategy):
    name = "momentum"
    universe = "all"
    regime_scaled = False
    Settings = MomentumSettings

    def select(self, view, previous):
        prices = view.adj_close.to_numpy()
        return hold_best(pd.Series(prices[-1] / prices[-1 - self.settings.lookback], view.symbols))


class Scorer(Momentum):
    """Momentum as probabilities, so that Kelly sizes it."""

    name = "scorer"
    regime_scaled = True

    def select(self, view, previous):
        ranks = (view.adj_close.iloc[-1] / view.adj_close.iloc[0]).rank(pct=True)
        return Selection(probabilities=(0.3 + 0.4 * ranks).to_dict())


class PeeksAtPrices(Momentum):
    def select(self, view, previous):
        market = whole_market()
        row = market.rows_through(view.as_of) - 1
        ahead = market.adj_close[row : row + 22][-1] / market.adj_close[row]
        return hold_best(pd.Series(ahead, market.symbols)[view.symbols])


class PeeksAtMembers(Momentum):
    def select(self, view, previous):
        staying = whole_market().membership.on(view.trade_date)
        return hold_best(pd.Series(1.0, view.symbols).filter(staying), count=60)


class PeeksAtCaps(Momentum):
    def select(self, view, previous):
        return hold_best(whole_market().caps.iloc[-1][view.symbols])


class PeeksAtFactors(Momentum):
    """Uses the month just ended, which is not published for weeks."""

    def select(self, view, previous):
        newest = whole_market().factors[: pd.Timestamp(view.as_of) + pd.Timedelta(days=3)]["SMB"].iloc[-1]
        return Selection(weights={view.symbols[0]: float(np.clip(0.5 + newest, 0, 1))})


class ReadsItself(Momentum):
    def select(self, view, previous):
        path = os.environ["PLUGIN_READS"]
        pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)
        return super().select(view, previous)


class Unseeded(Momentum):
    def select(self, view, previous):
        return Selection(weights={view.symbols[0]: random.SystemRandom().random()})


class Cash(Momentum):
    name = "<img src=x onerror=alert(1)>"

    def select(self, view, previous):
        return Selection(probabilities=dict.fromkeys(view.symbols, 0.4), fallback="</script><b>no data")


class Oracle(Momentum):
    """Gives the stocks that will do best over the month the highest probabilities."""

    def select(self, view, previous):
        market = whole_market()
        month_end = (pd.Timestamp(view.trade_date) + pd.offsets.MonthEnd(0)).date()
        rows = [market.rows_through(day) - 1 for day in (view.as_of, month_end)]
        ahead = pd.Series(market.adj_close[rows[1]] / market.adj_close[rows[0]], market.symbols)
        return Selection(probabilities=(0.4 + 0.2 * ahead[view.symbols].rank(pct=True)).to_dict())


class Counted(Scorer):
    """Notes each selection in a file."""

    def select(self, view, previous):
        with Path(os.environ["PLUGIN_LOG"]).open("a") as log:
            log.write(f"{view.as_of}\n")
        return super().select(view, previous)


class KeyedSettings(MomentumSettings):
    vendor_key: SecretStr = SecretStr("")


class Keyed(Momentum):
    Settings = KeyedSettings


class LowestCloses(Momentum):
    history = 2

    def select(self, view, previous):
        return hold_best(-view.close.iloc[-1], count=min(10, len(view.symbols) // 4))


class ReadsNextMonth(Momentum):
    """Its own file has each month's returns."""

    def select(self, view, previous):
        returns = np.load(os.environ["PLUGIN_READS"])
        return hold_best(pd.Series(returns[f"{view.trade_date:%Y-%m}"], returns["symbols"])[view.symbols], 4)


class TimerSettings(StrategySettings):
    months_out: str = ""


class Timer(Strategy):
    """Holds SPY, except in the months that it is told."""

    universe = "SPY"
    regime_scaled = False
    history = 1
    Settings = TimerSettings

    def select(self, view, previous):
        return Selection(weights={} if f"{view.trade_date:%Y-%m}" in self.settings.months_out else {"SPY": 1})


class Random(Momentum):
    history = 1
    Settings = SeededSettings

    def select(self, view, previous):
        scores = np.random.default_rng(self.settings.seed).random(len(view.symbols))
        return hold_best(pd.Series(scores, view.symbols), 4)


class FollowsSignals(Momentum):
    def select(self, view, previous):
        return hold_best(self.rows(view).groupby("symbol")["score"].last(), 3)

    def rows(self, view):
        return view.signals


class PeeksAtSignals(FollowsSignals):
    def rows(self, view):
        return loader().signals.table


class PeeksOnceStarted(PeeksAtPrices):
    """Honest at its first decision, so only a test that carries its state finds it out."""

    def select(self, view, previous):
        weights = super().select(view, previous).weights if previous and previous.state else {}
        return Selection(weights=weights, state="started")


class PeeksOnceInvested(PeeksAtPrices):
    uses_previous = True

    def select(self, view, previous):
        return (super() if view.weights.any() else Momentum()).select(view, previous)


class TrendSettings(StrategySettings):
    sessions: int = 200


class ShortSighted(Momentum):
    Settings = TrendSettings

    def select(self, view, previous):
        return hold_best(view.adj_close.iloc[-1] / view.adj_close.tail(self.settings.sessions).mean())


class Trend(Momentum):
    """Trades on every other decision."""

    Settings = TrendSettings

    @property
    def history(self):
        return self.settings.sessions

    def select(self, view, previous):
        if previous and previous.state == "traded":
            return Selection.hold(state="held")
        return Selection(
            weights=hold_best(view.adj_close.iloc[-1] / view.adj_close.mean(), 4).weights, state="traded"
        )
