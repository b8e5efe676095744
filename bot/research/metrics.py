"""Performance figures from daily returns, with a risk-free rate of zero and 252 sessions a year."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from storage.ledger.records import Equity, Fill

YEAR = 252


def equity_frame(rows: Sequence[Equity]) -> pd.DataFrame:
    """A row per close: equity, cash, exposure, growth (dividends included), benchmark, both daily returns."""
    frame = pd.DataFrame(
        [(float(row.equity), float(row.cash), row.total_growth, row.benchmark) for row in rows],
        pd.DatetimeIndex([row.day for row in rows], name="date"),
        ["equity", "cash", "growth", "benchmark"],
    )
    return frame.assign(
        exposure=(1 - frame["cash"] / frame["equity"]).fillna(0.0),
        returns=daily_returns(frame["growth"]),
        benchmark_returns=daily_returns(frame["benchmark"]),
    )


def daily_returns(growth: pd.Series) -> pd.Series:
    """The first runs from the first trade to that day's close."""
    return growth / growth.shift(fill_value=1.0) - 1


def drawdowns(returns: pd.Series) -> pd.Series:
    growth = (1 + returns).cumprod()
    return growth / growth.cummax().clip(lower=1) - 1


def monthly_returns(returns: pd.Series) -> pd.Series:
    """By month end. The first and last month may be partial."""
    return (1 + returns).resample("ME").prod() - 1


def performance(returns: pd.Series) -> dict[str, float | None]:
    """A figure that the returns do not define, such as the Sharpe ratio of cash, is None."""
    values = returns.to_numpy()
    growth, spread = np.prod(1 + values), _deviation(values)
    return {
        "total_return": float(growth - 1),
        "cagr": float(growth ** (YEAR / len(values)) - 1),
        "volatility": spread * YEAR**0.5,
        "sharpe": _ratio(values.mean() * YEAR**0.5, spread),
        "sortino": _ratio(values.mean() * YEAR**0.5, np.sqrt(np.mean(np.minimum(values, 0) ** 2))),
        "max_drawdown": float(drawdowns(returns).min()),
    }


def summarise(equity: pd.DataFrame, fills: Sequence[Fill]) -> dict[str, Any]:
    ours, spy = equity["returns"].to_numpy(), equity["benchmark_returns"].to_numpy()
    covariance = np.cov(ours, spy)[0, 1] if len(ours) > 1 else 0.0
    return {
        **performance(equity["returns"]),
        "turnover": turnover(equity, fills),
        "tracking_error": _deviation(ours - spy) * YEAR**0.5,
        "correlation": _ratio(covariance, _deviation(ours) * _deviation(spy)),
        "exposure": float(equity["exposure"].mean()),
        "costs": float(sum(fill.fee for fill in fills)),
        "orders": len(fills),
        "final_equity": float(equity["equity"].iloc[-1]),
        "benchmark": performance(equity["benchmark_returns"]),
    }


def traded_by_day(fills: Sequence[Fill]) -> pd.Series:
    """Dollars bought and sold on each day that had a fill."""
    by_instant: dict[Any, float] = {}
    for fill in fills:
        by_instant[fill.at] = by_instant.get(fill.at, 0.0) + float(fill.value)
    days = pd.DatetimeIndex([instant.date() for instant in by_instant])
    return pd.Series(list(by_instant.values()), days, dtype=float).groupby(level=0).sum()


def turnover(equity: pd.DataFrame, fills: Sequence[Fill]) -> float:
    """One-way, a year: half of what was traded as a share of equity, leaving out the first purchases."""
    traded = traded_by_day(fills).iloc[1:]
    return float((traded / equity["equity"].reindex(traded.index)).sum() / 2 * YEAR / len(equity))


def _deviation(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom > 1e-12 else None
