"""What a strategy is held against: equal weight of its universe, and its own portfolio of random stocks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from bot.decision.allocations import Allocation
from bot.decision.decider import Decider
from bot.decision.universe import Universe
from bot.research.backtest import Backtest, run_backtest
from bot.settings import Settings
from strategies.base import Selection, Strategy
from strategies.equal import Equal
from strategies.view import MarketView

# A small account could not buy 500 stocks, and a halt is the strategy's own affair.
NEUTRAL = ("starting_cash", "max_capital", "min_trade", "drawdown_halt")


def equal_weight(result: Backtest) -> Backtest:
    """The same universe, dates and costs, in equal parts each month. A blend's universes keep their share."""
    shares: dict[Universe, float] = defaultdict(float)
    for allocation in result.decider.allocations:
        shares[_universe(allocation, result)] += allocation.share
    total = sum(shares.values())
    allocations = [
        Allocation(f"equal-{number}" if number else "equal", share / total, Equal(), universe)
        for number, (universe, share) in enumerate(shares.items())
    ]
    defaults = {name: Settings.model_fields[name].default for name in NEUTRAL}
    return _run(allocations, result, result.settings.model_copy(update=defaults))


def at_exposure(control: Backtest, result: Backtest) -> pd.Series:
    """The control's daily returns, diluted with as much cash as the strategy held at the close before."""
    ours, theirs = result.equity["exposure"], control.equity["exposure"]
    ratio = (ours / theirs.where(theirs > 0)).reindex(ours.index).fillna(0.0)
    return control.returns.reindex(ours.index, fill_value=0.0) * _overnight(ratio)


def spy_at_exposure(result: Backtest) -> pd.Series:
    return result.equity["benchmark_returns"] * _overnight(result.equity["exposure"])


def random_picks(result: Backtest, seed: int) -> Backtest:
    allocations = [
        replace(allocation, strategy=_stand_ins(result, number, seed), universe=_universe(allocation, result))
        for number, allocation in enumerate(result.decider.allocations)
    ]
    return _run(allocations, result, result.settings)


class RandomPicks(Strategy):
    """Each pick has a random stand-in for as long as it is held, so weights and turnover stay the same."""

    name = "random"
    history = 1
    regime_scaled = False  # the targets already are
    uses_previous = True

    def __init__(self, targets: dict[date, dict[str, float]], seed: Sequence[int]) -> None:
        super().__init__()
        self.targets, self.days, self.seed = targets, sorted(targets), seed

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        targets = self.targets[self.days[max(bisect_right(self.days, view.trade_date) - 1, 0)]]
        members, before = set(view.symbols), previous.details if previous else {}
        stand_ins = {pick: other for pick, other in before.items() if pick in targets and other in members}
        rng = np.random.default_rng([*self.seed, view.trade_date.toordinal()])
        free = rng.permutation(sorted(members - set(stand_ins.values()))).tolist()
        stand_ins |= zip([pick for pick in targets if pick not in stand_ins], free, strict=False)
        return Selection(
            weights={other: targets[pick] for pick, other in stand_ins.items()}, details=stand_ins
        )


class WeeklyRandomPicks(RandomPicks):
    cadence = "weekly"


def _overnight(exposure: pd.Series) -> pd.Series:
    return exposure.shift(fill_value=exposure.iloc[0])


def _stand_ins(result: Backtest, number: int, seed: int) -> RandomPicks:
    targets = {run.started_at.date(): decision.parts[number].targets for run, decision in result.rebalances}
    kind = WeeklyRandomPicks if result.decider.cadence == "weekly" else RandomPicks
    return kind(targets, (seed, number))


def _universe(allocation: Allocation, result: Backtest) -> Universe:
    """A weights file may name, for other dates, symbols that the data lacks."""
    return replace(
        allocation.universe,
        fixed=tuple(s for s in allocation.universe.fixed if s not in result.market.unknown),
    )


def _run(allocations: list[Allocation], result: Backtest, settings: Settings) -> Backtest:
    decider = Decider(allocations, result.decider.loader, settings)
    return run_backtest(settings, result.start, result.end, decider=decider)
