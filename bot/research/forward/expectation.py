"""The expectation: a backtest of the years before a record, and the record's place among its windows."""

from datetime import date, timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd

from bot.decision.decider import Decider
from bot.decision.loader import days_for
from bot.errors import UsageError
from bot.formats import count, percent
from bot.research import metrics
from bot.research.backtest import run_backtest
from bot.research.forward.record import Shared, VersionRecord, over_dates
from bot.research.judgement import ConePoint, Expected, Placing, Stored
from storage.ledger.records import Fill
from storage.market import calendar
from storage.market.market import BENCHMARK
from strategies.regime import MIN_WINDOW, SPAN
from strategies.series import YEAR
from strategies.weights import Weights

SHORTEST = 126  # sessions of backtest
BAND = (0.05, 0.5, 0.95)
WINDOWS, BLOCK, FEWEST_BLOCKS = 2000, 63, 10
MONTH = 21  # sessions before volatility, drawdown and turnover are placed
AHEAD, POINTS = 63, 126  # the cone's sessions past the last close, and its most points
ROUNDING = 1e-6


class Baseline(Stored):
    """The backtest, by session. It is run once for each version."""

    years: int
    start: date
    end: date
    returns: list[float]
    traded: list[float]  # one-way, as a share of equity
    hindsight: bool  # whether its universe may have been chosen after its start


def run_baseline(record: VersionRecord, decider: Decider, years: int, shared: Shared) -> Baseline:
    """Loads no price from the record's first day on. Raises UsageError if too few came before."""
    end = calendar.sessions(record.start - calendar.LONGEST_CLOSURE, record.start - timedelta(days=1))[-1][0]
    wanted = max(end - timedelta(days=round(years * 365.25)), calendar.FIRST_DAY + days_for(YEAR))
    past = over_dates(decider, wanted, end, shared, "baseline")
    start = max(wanted, _first_possible(past, end))
    if len(calendar.sessions(start, end)) >= SHORTEST:
        # A halt waits for the user, so it would leave the rest of a backtest in cash.
        settings = decider.settings.model_copy(update={"drawdown_halt": None})
        result = run_backtest(settings, start, end, decider=past)
        # Before its first purchase it may only have lacked data, such as signals.
        equity = result.equity[result.equity["exposure"].cummax() > 0]
        if len(equity) >= SHORTEST:
            return Baseline(
                format=1,
                version=record.runs[0].version,
                years=years,
                start=equity.index[0].date(),
                end=result.end,
                returns=equity["returns"].tolist(),
                traded=_traded(equity, result.fills).tolist(),
                hindsight=bool(result.hindsight),
            )
    raise UsageError(f"A backtest needs {SHORTEST} invested sessions before {record.start}, and has fewer.")


def _first_possible(decider: Decider, end: date) -> date:
    """The first day on which each part has its history for half of its stocks, and the regime has its own."""
    market, firsts = decider.loader.market(end), [date.min]
    days = [*market.days[: market.rows_through(end)], end]
    for allocation in decider.allocations:
        strategy, universe = allocation.strategy, allocation.universe
        if isinstance(strategy, Weights):
            firsts.append(min(strategy.dates[0], end))
        symbols = market.resolve(universe.fixed) or [s for s in market.symbols if s != BENCHMARK]
        priced = (market.adj_close[: len(days) - 1, [market.columns[s] for s in symbols]] > 0).sum(axis=1)
        row = int(np.argmax(priced > priced.max() / 2)) if priced.any() else 0
        firsts.append(days[min(row + strategy.history, len(days) - 1)])
        if decider.settings.regime_scaling and strategy.regime_scaled is not False:
            spare = int((decider.loader.benchmark(end) > 0).sum()) - MIN_WINDOW - SPAN
            if spare > -MIN_WINDOW - SPAN:  # data without SPY serves a strategy that gives weights
                firsts.append(days[max(len(days) - 1 - max(spare, 0), 0)])
    return max(firsts)


def _traded(equity: pd.DataFrame, fills: list[Fill]) -> np.ndarray:
    """As `metrics.turnover`, by session."""
    dollars = metrics.traded_by_day(fills).iloc[1:].reindex(equity.index, fill_value=0.0)
    return (dollars / equity["equity"] / 2).fillna(0.0).to_numpy()


def windows(days: int, sessions: int) -> np.ndarray:
    """Rows of `sessions` places among a backtest's `days`: whole quarters of it, joined at random.

    Ten years hold only two separate stretches of five, so plain windows would give far too narrow a band.
    Each row draws on its own resample of the quarters, as the backtest's mean is itself uncertain.
    """
    block, rng = min(BLOCK, days // FEWEST_BLOCKS), np.random.default_rng(0)
    resamples = rng.integers(days, size=(WINDOWS, days // block))
    picks = rng.integers(days // block, size=(sessions // block + 1, WINDOWS)).T
    starts = np.take_along_axis(resamples, picks, axis=1)
    steps = np.arange(sessions)
    return (starts[:, steps // block] + steps % block) % days


def measures(returns: np.ndarray, traded: np.ndarray) -> dict[str, np.ndarray]:
    """Of each row of daily returns and trading. Volatility and turnover are yearly."""
    growth = np.cumprod(1 + returns, axis=1)
    figures = {"return": growth[:, -1] - 1}
    if returns.shape[1] >= MONTH:
        figures |= {
            "volatility": returns.std(axis=1, ddof=1) * YEAR**0.5,
            "drawdown": (growth / np.maximum.accumulate(growth, axis=1).clip(min=1)).min(axis=1) - 1,
            "turnover": traded.mean(axis=1) * YEAR,
        }
    return figures


def place(baseline: Baseline, record: VersionRecord) -> Expected:
    dates: dict[str, Any] = {"start": baseline.start, "end": baseline.end}
    source = f"its backtest from {baseline.start} to {baseline.end}"
    if not record.closes:
        sentence = f"From its first close it will be held against {source}."
        return Expected(status="unknown", sentence=sentence, figures={}, **dates)
    equity = metrics.equity_frame(record.closes)
    live = measures(equity["returns"].to_numpy()[None], _traded(equity, record.fills)[None])
    rows = windows(len(baseline.returns), len(equity))
    past = measures(np.array(baseline.returns)[rows], np.array(baseline.traded)[rows])
    figures = {name: _placing(live[name].item(), past[name]) for name in live}
    made = figures["return"]
    sentences = [
        f"Its return of {percent(made.value, signed=True)} in {count(len(equity), 'session')} is "
        f"{_side(made)} the range that {source} suggests nine times in ten: "
        f"{percent(made.low, signed=True)} to {percent(made.high, signed=True)}.",
        *(
            f"Its {name} of {percent(one.value)} is outside the usual "
            f"{percent(one.low)} to {percent(one.high)}."
            for name, one in figures.items()
            if name != "return" and _side(one) != "within"
        ),
    ]
    if baseline.hindsight:
        sentences.append("The backtest's stocks may have been chosen with hindsight, so expect less.")
    return Expected(status=_side(made), sentence=" ".join(sentences), figures=figures, **dates)


def _placing(value: float, others: np.ndarray) -> Placing:
    low, median, high = np.quantile(others, BAND).tolist()
    percentile = ((others < value - ROUNDING).mean() + (others <= value + ROUNDING).mean()) / 2
    return Placing(value=value, low=low, median=median, high=high, percentile=percentile)


def _side(one: Placing) -> Literal["within", "above", "below"]:
    return (
        "below"
        if one.value < one.low - ROUNDING
        else "above"
        if one.value > one.high + ROUNDING
        else "within"
    )


def cone(baseline: Baseline, record: VersionRecord) -> list[ConePoint]:
    """The band of `place` at each session, carried on from what earlier versions made."""
    origin, level = (record.before.day, record.before.total_growth) if record.before else (baseline.end, 1.0)
    days = [origin, *(close.day for close in record.closes)]
    ahead = calendar.sessions(days[-1] + timedelta(days=1), days[-1] + days_for(AHEAD))[:AHEAD]
    days += [day for day, _, _ in ahead]
    steps = np.union1d(np.linspace(1, len(days) - 1, POINTS).astype(int), max(len(record.closes), 1))
    growth = np.cumprod(1 + np.array(baseline.returns)[windows(len(baseline.returns), len(days) - 1)], axis=1)
    bands = level * np.quantile(growth[:, steps - 1], BAND, axis=0).T - 1
    return [
        ConePoint(day=days[step], low=low, median=median, high=high)
        for step, (low, median, high) in zip([0, *steps], [[level - 1] * 3, *bands.tolist()], strict=True)
    ]
