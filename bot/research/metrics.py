"""Performance figures from daily returns, with 252 sessions a year."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from storage.ledger.records import Equity, Fill
from storage.market.bills import bill_returns
from strategies.series import YEAR

SHORTEST_YEAR = YEAR - 5  # a calendar year may be a few sessions short


def equity_frame(rows: Sequence[Equity]) -> pd.DataFrame:
    """A row per close: equity, cash, exposure, growth (dividends included), benchmark, both daily returns."""
    frame = pd.DataFrame(
        [(float(row.equity), float(row.cash), row.total_growth, row.benchmark) for row in rows],
        pd.DatetimeIndex([row.day for row in rows], name="date"),
        ["equity", "cash", "growth", "benchmark"],
        dtype=float,
    )
    return frame.assign(
        exposure=(1 - frame["cash"] / frame["equity"]).fillna(0.0),
        returns=daily_returns(frame["growth"]),
        benchmark_returns=daily_returns(frame["benchmark"]),
    )


def with_excess(
    equity: pd.DataFrame, factors: pd.DataFrame | None, cash_yield: Decimal | str
) -> pd.DataFrame:
    """Adds to an equity frame the daily `bills`, and both of its returns in excess.

    The invested share is charged the bill rate and cash what it earns, so cash is neither skill nor fault.
    """
    bills, held = bill_returns(factors, equity.index), overnight(equity["exposure"])
    cash = bills if cash_yield == "tbills" else (1 + float(cash_yield)) ** (1 / YEAR) - 1
    excess = equity["returns"] - held * bills - (1 - held) * cash
    in_cash = (held == 0) & (equity["exposure"] == 0)  # all that is left then is the rounding of interest
    return equity.assign(
        bills=bills,
        excess_returns=excess.mask(in_cash, 0.0),
        benchmark_excess_returns=equity["benchmark_returns"] - bills,
    )


def overnight(exposure: pd.Series) -> pd.Series:
    """What each session began with. The first begins with its own trades."""
    return exposure.shift(fill_value=exposure.iloc[0])


def exposure_ratio(equity: pd.DataFrame, control: pd.DataFrame) -> pd.Series:
    """By session, how much of the control gives the exposure that `equity` began it with."""
    theirs = control["exposure"].reindex(equity.index)
    return overnight((equity["exposure"] / theirs.where(theirs > 0)).fillna(0.0))


def daily_returns(growth: pd.Series) -> pd.Series:
    """The first runs from the first trade to that day's close."""
    return growth / growth.shift(fill_value=1.0) - 1


def drawdowns(returns: pd.Series) -> pd.Series:
    growth = (1 + returns).cumprod()
    return growth / growth.cummax().clip(lower=1) - 1


def monthly_returns(returns: pd.Series) -> pd.Series:
    """By month end. The first and last month may be partial."""
    return (1 + returns).resample("ME").prod() - 1


def total_return(returns: pd.Series) -> float:
    return float(np.prod(1 + returns.to_numpy()) - 1)


def performance(returns: pd.Series, excess: pd.Series) -> dict[str, float | None]:
    """A figure that is undefined is None: the Sharpe ratio of cash, or a yearly return in under a year."""
    values, over = returns.to_numpy(), excess.to_numpy()
    total = total_return(returns)
    figures = {
        "total_return": total,
        "cagr": (1 + total) ** (YEAR / len(values)) - 1 if len(values) >= SHORTEST_YEAR else None,
        "volatility": _deviation(values) * YEAR**0.5,
        "sharpe": sharpe(over),
        "sortino": _ratio(over.mean() * YEAR**0.5, np.sqrt(np.mean(np.minimum(over, 0) ** 2))),
        "max_drawdown": float(drawdowns(returns).min()),
    }
    return dict.fromkeys(figures) if np.isnan(total) else figures  # a benchmark that the data lacks


def sharpe(excess: np.ndarray) -> float | None:
    return _ratio(excess.mean() * YEAR**0.5, _deviation(excess))


def tracking_error(equity: pd.DataFrame) -> float | None:
    """None if the data lacks the benchmark."""
    gap = (equity["returns"] - equity["benchmark_returns"]).to_numpy()
    return None if np.isnan(gap).any() else _deviation(gap) * YEAR**0.5


def summarise(equity: pd.DataFrame, fills: Sequence[Fill]) -> dict[str, Any]:
    """Of an equity frame `with_excess`."""
    ours, theirs = equity["returns"].to_numpy(), equity["benchmark_returns"].to_numpy()
    covariance = np.cov(ours, theirs)[0, 1] if len(ours) > 1 else 0.0
    return {
        **performance(equity["returns"], equity["excess_returns"]),
        "turnover": turnover(equity, fills),
        "tracking_error": tracking_error(equity),
        "correlation": _ratio(covariance, _deviation(ours) * _deviation(theirs)),
        "exposure": float(equity["exposure"].mean()),
        "costs": float(sum(fill.fee for fill in fills)),
        "orders": len(fills),
        "final_equity": float(equity["equity"].iloc[-1]),
        "benchmark": performance(equity["benchmark_returns"], equity["benchmark_excess_returns"]),
    }


def traded_by_day(fills: Sequence[Fill]) -> pd.Series:
    """Dollars bought and sold on each day that had a fill."""
    sums = [
        (at.date(), float(sum(fill.value for fill in same))) for at, same in groupby(fills, attrgetter("at"))
    ]
    days = pd.DatetimeIndex([day for day, _ in sums])
    return pd.Series([dollars for _, dollars in sums], days, dtype=float).groupby(level=0).sum()


def turnover(equity: pd.DataFrame, fills: Sequence[Fill]) -> float:
    """One-way, a year: half of what was traded as a share of equity, leaving out the first purchases."""
    traded = traded_by_day(fills).iloc[1:]
    return float((traded / equity["equity"].reindex(traded.index)).sum() / 2 * YEAR / len(equity))


def _deviation(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom > 1e-12 else None
