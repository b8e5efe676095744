"""A seeded, invented market for the demo and tests. Nothing in it is a real price."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from storage.market import calendar
from storage.market.files.reference import SYNTHETIC_MARK
from storage.market.market import BENCHMARK, FACTORS, FIELDS, SYNTHETIC, Market, Membership, Split, prices_on

SECTORS = ("Energy", "Financials", "Health Care", "Industrials", "Information Technology", "Utilities")
# The market's daily drift and volatility in bull, neutral and bear spells, and the chances of the next day's.
DRIFT, VOLATILITY = np.array([0.0009, 0.0001, -0.0014]), np.array([0.006, 0.010, 0.022])
TRANSITIONS = np.array([[0.990, 0.009, 0.001], [0.018, 0.976, 0.006], [0.004, 0.021, 0.975]])
QUARTER = 63
SPLIT_ABOVE = 400.0


def synthetic_market(
    start: date = date(2018, 1, 1),
    end: date = date(2024, 12, 31),
    stocks: int | Sequence[str] = 60,
    *,
    seed: int = 0,
    edge: float = 0.0,
) -> Market:
    """Stocks driven by a regime-switching market, four factors and their sector, and a cap-weighted SPY.

    `edge` is the yearly spread of lasting, stock-specific drifts, which momentum can find. At 0 the past
    says nothing about which stock will do best.
    """
    rng = np.random.default_rng(seed)
    symbols = [f"SYN{i:03d}" for i in range(stocks)] if isinstance(stocks, int) else list(stocks)
    dates = np.array([day for day, _, _ in calendar.sessions(start, end)], dtype="datetime64[D]")
    sector = np.arange(len(symbols)) % len(SECTORS)
    factors = _factor_returns(rng, len(dates))
    returns = _stock_returns(rng, factors, sector, edge)

    caps = rng.lognormal(np.log(6e10), 0.8, len(symbols)) * np.cumprod(1 + returns, axis=0)
    index = np.append(0, (caps[:-1] * returns[1:]).sum(axis=1) / caps[:-1].sum(axis=1))
    bars = _bars(rng, np.column_stack([returns, index]))
    snapshots = slice(0, None, QUARTER)
    return Market(
        dates,
        (*symbols, BENCHMARK),
        **bars,
        splits=_splits(symbols, dates, bars["close"]),
        membership=_membership(symbols, dates),
        sectors={symbol: SECTORS[code] for symbol, code in zip(symbols, sector, strict=True)},
        caps=pd.DataFrame(caps[snapshots], pd.DatetimeIndex(dates[snapshots]), symbols),
        factors=pd.DataFrame(1 + factors, pd.DatetimeIndex(dates), FACTORS).resample("ME").prod() - 1,
        notes=(SYNTHETIC,),
    )


def _factor_returns(rng: np.random.Generator, days: int) -> np.ndarray:
    state, states, thresholds = 0, [], TRANSITIONS.cumsum(axis=1)[:, :-1]
    for draw in rng.random(days):
        state = int(np.searchsorted(thresholds[state], draw))
        states.append(state)
    market = rng.normal(DRIFT[states], VOLATILITY[states])
    return np.column_stack([market, rng.normal(0, 0.004, (days, 4)), np.full(days, 0.00006)])


def _stock_returns(
    rng: np.random.Generator, factors: np.ndarray, sector: np.ndarray, edge: float
) -> np.ndarray:
    days, count = len(factors), len(sector)
    loadings = np.vstack([rng.normal(1, 0.15, count), rng.normal(0, 0.3, (4, count)), np.ones(count)])
    by_sector = rng.normal(0, 0.008, (days, len(SECTORS)))[:, sector]
    own = rng.standard_t(5, (days, count)) * rng.uniform(0.005, 0.011, count)
    return np.maximum(factors @ loadings + by_sector + own + rng.normal(0, 1, count) * edge / 252, -0.25)


def _bars(rng: np.random.Generator, returns: np.ndarray) -> dict[str, Any]:
    days, count = returns.shape
    total = rng.uniform(30, 250, count) * np.cumprod(1 + returns, axis=0)
    pays = (np.arange(days)[:, None] + rng.integers(0, QUARTER, count)) % QUARTER == 0
    paid = pays * np.append(rng.choice([0, 0.003, 0.007], count - 1), 0.004)
    kept = np.cumprod(1 - paid, axis=0)
    close = total * kept
    opens = close / (1 + returns) ** 0.7  # three tenths of a move happen overnight
    reach = np.abs(rng.normal(0, 0.004, (2, days, count)))
    return {
        "open": opens,
        "high": np.maximum(opens, close) * (1 + reach[0]),
        "low": np.minimum(opens, close) * (1 - reach[1]),
        "close": close,
        "adj_close": total * kept[-1],
        "volume": np.round(
            rng.lognormal(np.log(4e8), 0.5, count) * rng.lognormal(0, 0.3, (days, count)) / close
        ),
    }


def _splits(symbols: list[str], dates: np.ndarray, close: np.ndarray) -> tuple[Split, ...]:
    """A stock splits four for one when it first grows dear. Like a vendor's, the prices show no step."""
    dear = close > SPLIT_ABOVE
    return tuple(
        Split(symbol, dates[dear[:, column].argmax()].item(), 4.0)
        for column, symbol in enumerate(symbols)
        if dear[:, column].any()
    )


def _membership(symbols: list[str], dates: np.ndarray) -> Membership:
    """Halfway through, one stock in twenty leaves the index and another joins."""
    first, halfway = dates[0].item(), dates[len(dates) // 2].item()
    starts, ends = {19: halfway}, {18: halfway}
    return Membership(
        tuple((s, starts.get(i % 20, first), ends.get(i % 20, date.max)) for i, s in enumerate(symbols))
    )


@dataclass
class InMemory:
    """A market that is already loaded, as a Source."""

    market: Market

    def membership(self) -> Membership:
        return self.market.membership

    def load(
        self, symbols: Collection[str] | None, start: date, end: date, extras: Collection[str] = ()
    ) -> Market:
        market = self.market
        names = market.symbols if symbols is None else sorted(market.resolve(symbols))
        rows = slice(int(np.searchsorted(market.dates, np.datetime64(start))), market.rows_through(end))
        columns = np.array([market.columns[name] for name in names], dtype=int)
        return market.with_tables(
            lambda name: getattr(market, name)[rows].take(columns, axis=1),
            dates=market.dates[rows],
            symbols=tuple(names),
            unknown=frozenset(symbols or ()) - market.columns.keys() - market.failed,
        )

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        return prices_on(self.load(symbols, day, day), symbols, day, "open")


def write_folder(market: Market, folder: Path) -> None:
    """Save a market in the layout that `--data FOLDER` reads."""
    (folder / "prices").mkdir(parents=True, exist_ok=True)
    if SYNTHETIC in market.notes:
        (folder / SYNTHETIC_MARK).write_text(f"{SYNTHETIC}\n")
    index = pd.MultiIndex.from_product([market.days, market.symbols], names=["date", "symbol"])
    bars = pd.DataFrame({name: getattr(market, name).ravel() for name in FIELDS}, index)
    bars.dropna(subset="close").reset_index().to_parquet(folder / "prices" / "bars.parquet")
    spans = [(s, start, None if end == date.max else end) for s, start, end in market.membership.spans]
    tables = {
        "actions": pd.DataFrame(
            [(s.day, s.symbol, 0, s.ratio) for s in market.splits],
            columns=["date", "symbol", "dividend", "split"],
        ),
        "membership": pd.DataFrame(spans, columns=["symbol", "start", "end"]),
        "sectors": pd.DataFrame(market.sectors.items(), columns=["symbol", "sector"]),
    }
    if market.caps is not None:
        caps = market.caps.rename_axis(index="date", columns="symbol").stack()
        tables["market-caps"] = caps.rename("market_cap").reset_index()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    if market.factors is not None:
        (folder / "factors").mkdir(exist_ok=True)
        percent = (market.factors * 100).to_csv(date_format="%Y%m", float_format="%.4f")
        (folder / "factors" / "five-factors.csv").write_text(
            f"Synthetic factors,\nin percent,\nby month.\n\n{percent}"
        )
