"""A walk-forward test: choose settings on each training window, and trade them through the next window."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from itertools import count, groupby, takewhile
from typing import Any

import pandas as pd

from bot import formats
from bot.decision.allocations import Allocation
from bot.decision.decider import NO_PAST, Decider, Past, build_decider
from bot.decision.loader import MarketLoader
from bot.errors import UsageError
from bot.research import metrics
from bot.research.backtest import Backtest, run_backtest
from bot.research.sweep.grid import describe
from bot.research.sweep.ranking import Ranking
from bot.research.sweep.trials import Trial
from bot.settings import Settings
from storage.errors import DataError
from storage.ledger.decisions import Decision
from storage.market import calendar
from strategies.errors import StrategyError

LENGTHS = re.compile(r"(\d{1,3})([ym]):(\d{1,3})([ym])")
MONTHS = {"y": 12, "m": 1}
SHORTEST_TRAINING = 3  # months
# They belong to the account or its market, which stays the same through every fold.
NOT_CHOICES = (
    "data",
    "benchmark",
    "starting_cash",
    "cost_bps",
    "annual_drag",
    "cash_yield",
    "monthly_deposit",
)


@dataclass(frozen=True)
class Window:
    """Training runs from `train_start` to the close before `start`. The test is from `start` to `end`."""

    train_start: date
    start: date
    end: date


@dataclass(frozen=True)
class Fold(Window):
    settings: dict[str, Any]  # those of the grid that were chosen
    train_return: float
    test_return: float  # of the one account, so after the cost of the switch


@dataclass(frozen=True)
class WalkForward:
    """All three backtests cover the test periods alone."""

    folds: list[Fold]
    ranking: Ranking
    backtest: Backtest
    best: Backtest  # with the settings that did best over all dates, which nobody could have known
    default: Backtest | None  # without the grid; None if those settings cannot run

    @property
    def results(self) -> dict[str, Backtest]:
        results = {"walk-forward": self.backtest, "in-sample best": self.best}
        return results | ({"default settings": self.default} if self.default else {})

    @property
    def description(self) -> str:
        switches = len(list(groupby(fold.settings for fold in self.folds))) - 1
        return (
            f"Each fold trades the settings with the {self.ranking.words} in the window before it. One "
            f"account runs through {formats.count(len(self.folds), 'fold')}, and pays for "
            f"{formats.count(switches, 'change')} of settings. The in-sample best was chosen on all the "
            "dates, which nobody could have done."
        )

    def table(self) -> list[list[str]]:
        """A header, then a row for each fold."""
        return [["Traded from", "To", "Chosen", "In training", "Then"]] + [
            [
                *(str(fold.start), str(fold.end), describe(fold.settings)),
                *(formats.percent(made, signed=True) for made in (fold.train_return, fold.test_return)),
            ]
            for fold in self.folds
        ]

    def summary(self) -> dict[str, Any]:
        return self.backtest.summary() | {
            "folds": [asdict(fold) for fold in self.folds],
            "in_sample_best": self.best.figures(),
            "default": self.default and self.default.figures(),
        }


def plan_windows(text: str, varied: Iterable[str], start: date, end: date) -> list[Window]:
    """`text` is TRAIN:TEST. The training window rolls forward by the length of a test."""
    if not (match := LENGTHS.fullmatch("".join(text.lower().split()))):
        raise UsageError("A walk-forward test takes TRAIN:TEST in years or months, such as 3y:1y or 18m:6m.")
    train, test = int(match[1]) * MONTHS[match[2]], int(match[3]) * MONTHS[match[4]]
    if train < SHORTEST_TRAINING or not test:
        raise UsageError("A walk-forward test trains on three months at least, and tests on one at least.")
    if fixed := [name for name in varied if name in NOT_CHOICES]:
        raise UsageError(
            f"A walk-forward test runs one account, which cannot change its {fixed[0]}. "
            "Take it out of the grid."
        )

    def after(months: int) -> date:
        return (pd.Timestamp(start) + pd.DateOffset(months=months)).date()

    windows = []
    for offset in takewhile(lambda months: after(months + train) <= end, count(0, test)):
        last = min(after(offset + train + test) - timedelta(days=1), end)
        if sessions := calendar.sessions(after(offset + train), last):
            windows.append(Window(after(offset), sessions[0][0], sessions[-1][0]))
    if not windows:
        raise UsageError(
            f"Training on {match[1]}{match[2]} leaves nothing to test from {start} to {end}. "
            "Start earlier, or train on less."
        )
    return windows


def run_walk_forward(
    base: Settings,
    settings: Mapping[str, Settings],
    windows: Sequence[Window],
    outcomes: Sequence[tuple[Trial, pd.DataFrame]],
    loaders: Sequence[MarketLoader],
    ranking: Ranking,
) -> WalkForward:
    """`outcomes` holds each trial's equity frame in the grid's order, which settles a tie.

    `settings` holds each trial's by its key, whole: a trial's own copy has no secrets to load data with.
    """
    start, end = windows[0].start, windows[-1].end
    memos: dict[Any, dict[Any, Any]] = defaultdict(dict)

    def memo_of(own: Settings) -> dict[Any, Any]:
        """A decider's own keys tell the other settings apart."""
        return memos[own.strategy, own.weights, own.signals]

    def decider_of(trial: Trial) -> Decider:
        own = settings[trial.key]
        return Decider(trial.allocations, loaders[trial.loader], own, memo_of(own))

    chosen = [_choose(window, outcomes, ranking) for window in windows]
    spells = []
    for _, same in groupby(zip(windows, chosen, strict=True), key=lambda pair: pair[1][0].key):
        (first, (trial, _)), *later = same
        spells.append(_run(decider_of(trial), first.start, later[-1][0].end if later else first.end))
    account = spells[0] if len(spells) == 1 else _joined(spells)
    folds = [
        Fold(
            **vars(window),
            settings=trial.varied,
            train_return=metrics.total_return(training["returns"]),
            test_return=metrics.total_return(account.returns[str(window.start) : str(window.end)]),
        )
        for window, (trial, training) in zip(windows, chosen, strict=True)
    ]
    best, _ = min(outcomes, key=lambda outcome: ranking.order(outcome[1]))
    default = None
    with suppress(UsageError, StrategyError, DataError):  # the grid may hold a setting that has no default
        default = _run(build_decider(base, None, (start, end), memo_of(base)), start, end)
    in_sample = replace(_run(decider_of(best), start, end), tuned=len(outcomes) > 1)
    return WalkForward(folds, ranking, account, in_sample, default)


def _choose(
    window: Window, outcomes: Sequence[tuple[Trial, pd.DataFrame]], ranking: Ranking
) -> tuple[Trial, pd.DataFrame]:
    """The best trial in training, and its rows of that time."""
    rows = slice(str(window.train_start), str(window.start - timedelta(days=1)))
    return min(((trial, equity[rows]) for trial, equity in outcomes), key=lambda one: ranking.order(one[1]))


class Switching(Decider):
    """On each day, decides as the decider that is in charge then."""

    def __init__(self, in_charge: Mapping[date, Decider], loader: MarketLoader) -> None:
        deciders = list(in_charge.values())
        super().__init__(_by_share_of_days(deciders), loader, deciders[-1].settings)
        self.memory = max(decider.memory for decider in deciders)
        self._in_charge = in_charge

    def decide(self, as_of: date, trade_date: date, past: Past = NO_PAST) -> Decision:
        decider = self._in_charge[trade_date]
        return decider.decide(as_of, trade_date, past._replace(decisions=past.decisions[-decider.memory :]))


def _joined(spells: Sequence[Backtest]) -> Backtest:
    """One account that rebalances when each spell did. A spell's first day is the switch to it."""
    in_charge = {run.started_at.date(): spell.decider for spell in spells for run, _ in spell.rebalances}
    start, end, settings = spells[0].start, spells[-1].end, spells[-1].settings
    loader = build_decider(settings, None, (start, end)).loader
    loader.market(start, {symbol for spell in spells for symbol in spell.market.symbols})
    days = {day: decider.settings for day, decider in in_charge.items()}
    return run_backtest(settings, start, end, decider=Switching(in_charge, loader), days=days)


def _by_share_of_days(deciders: Sequence[Decider]) -> list[Allocation]:
    """Each strategy and universe once, so that the control holds each for as much as it was used."""
    firsts: dict[Any, Allocation] = {}
    shares: dict[Any, float] = defaultdict(float)
    for allocation in (allocation for decider in deciders for allocation in decider.allocations):
        firsts.setdefault(key := (allocation.name, allocation.universe), allocation)
        shares[key] += allocation.share
    return [replace(first, share=shares[key] / len(deciders)) for key, first in firsts.items()]


def _run(decider: Decider, start: date, end: date) -> Backtest:
    return run_backtest(decider.settings, start, end, decider=decider)
