"""What a strategy is held against: equal weight of its universe, and its own portfolio of random stocks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from bot.decision.allocations import Allocation
from bot.decision.decider import Decider
from bot.decision.universe import Universe
from bot.research import metrics
from bot.research.backtest import Backtest, run_backtest
from bot.research.variants import material
from bot.settings import Settings, affects_results
from storage.market.market import Market
from strategies.base import Selection, Strategy
from strategies.equal import Equal
from strategies.view import MarketView

# All that equal weight takes from a strategy's settings. A small account could not buy 500 stocks, and a
# halt or a band is the strategy's own affair.
SHARED = ("cost_bps", "annual_drag", "cash_buffer", "cash_yield", "rebalance_day", "benchmark", "exclude")


def equal_weight(result: Backtest) -> Backtest:
    """The same universe, dates and costs, in equal parts each month."""
    allocations = equal_allocations(result.decider.allocations, result.market)
    return _run(allocations, result, control_settings(result.settings))


def equal_allocations(allocations: Sequence[Allocation], market: Market) -> list[Allocation]:
    """A blend's universes keep their shares."""
    shares: dict[Universe, float] = defaultdict(float)
    for allocation in allocations:
        shares[_universe(allocation, market)] += allocation.share
    total = sum(shares.values())
    return [
        Allocation(f"equal-{number}" if number else "equal", share / total, Equal(), universe)
        for number, (universe, share) in enumerate(shares.items())
    ]


def control_settings(settings: Settings) -> Settings:
    defaults = {
        name: field.default
        for name, field in Settings.model_fields.items()
        if affects_results(name) and name not in (*SHARED, "data")
    }
    return settings.model_copy(update=defaults | {"strategy": Equal.name})


def control_key(result: Backtest) -> Hashable:
    """Backtests with the same key have the same equal weight."""
    universes = [(p.universe, p.share) for p in equal_allocations(result.decider.allocations, result.market)]
    shared = material(control_settings(result.settings).public())
    return repr((universes, result.start, result.end, result.settings.data, shared))


def diluted(control: Backtest, result: Backtest) -> pd.DataFrame:
    """The `returns` and `excess` of the control at the strategy's exposure. Its cash earns the same."""
    excess = control.excess_returns.reindex(result.equity.index, fill_value=0.0)
    excess *= metrics.exposure_ratio(result.equity, control.equity)
    return pd.DataFrame({"returns": excess + result.returns - result.excess_returns, "excess": excess})


def random_picks(result: Backtest, seed: int) -> Backtest:
    """Decides on the same days, through the same stages."""
    allocations = [
        Allocation(one.name, one.share, RandomPicks(result, number, seed), _universe(one, result.market))
        for number, one in enumerate(result.decider.allocations)
    ]
    days = {run.started_at.date(): result.settings for run, _ in result.rebalances}
    return _run(allocations, result, result.settings, days)


class RandomPicks(Strategy):
    """Each pick has a random stand-in for as long as it is held, so weights and turnover stay the same."""

    name = "random"
    history = 1
    regime_scaled = False  # the targets already are
    uses_previous = True

    def __init__(self, result: Backtest, part: int, seed: int) -> None:
        super().__init__()
        self.parts = {run.started_at.date(): decision.parts[part] for run, decision in result.rebalances}
        self.days, self.seed = sorted(self.parts), (seed, part)

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        part = self.parts[self.days[max(bisect_right(self.days, view.trade_date) - 1, 0)]]
        if part.hold:
            return Selection.hold()
        members, before = set(view.symbols), (previous and previous.state) or {}
        stand_ins = {
            pick: other for pick, other in before.items() if pick in part.targets and other in members
        }
        rng = np.random.default_rng([*self.seed, view.trade_date.toordinal()])
        free = rng.permutation(sorted(members - set(stand_ins.values()))).tolist()
        stand_ins |= zip([pick for pick in part.targets if pick not in stand_ins], free, strict=False)
        return Selection(
            weights={other: part.targets[pick] for pick, other in stand_ins.items()}, state=stand_ins
        )


def _universe(allocation: Allocation, market: Market) -> Universe:
    """A weights file may name, for other dates, symbols that the data lacks."""
    return replace(
        allocation.universe,
        fixed=tuple(s for s in allocation.universe.fixed if s not in market.unknown),
    )


def _run(
    allocations: list[Allocation],
    result: Backtest,
    settings: Settings,
    days: dict[date, Settings] | None = None,
) -> Backtest:
    decider = Decider(allocations, result.decider.loader, settings)
    return run_backtest(settings, result.start, result.end, decider=decider, days=days)
