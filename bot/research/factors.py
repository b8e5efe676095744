"""Five-factor alpha and betas, from monthly returns."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from bot.research.backtest import Backtest
from bot.research.metrics import monthly_returns
from bot.research.significance import Estimate, regress
from storage.errors import DataUnavailable
from storage.market import calendar
from storage.market.market import BENCHMARK, FACTORS

MIN_MONTHS = 18  # three for each coefficient
MONTH = timedelta(days=31)


@dataclass(frozen=True)
class FactorFit:
    months: int
    alpha: Estimate  # a year
    betas: dict[str, Estimate]


def factors_for(result: Backtest) -> pd.DataFrame | None:
    """They are downloaded only for a strategy that reads them, so a report asks for itself."""
    if result.market.factors is not None:
        return result.market.factors
    try:
        return result.decider.loader.source.load([BENCHMARK], result.end, result.end, ["factors"]).factors
    except DataUnavailable:
        return None


def fit_factors(returns: pd.Series, factors: pd.DataFrame | None) -> FactorFit | None:
    """None without enough whole months that have factors, or if nothing was held."""
    if factors is None or not returns.any():
        return None
    table = factors.join(_whole_months(returns).rename("ours"), how="inner").dropna()
    if len(table) < MIN_MONTHS:
        return None
    names = [name for name in FACTORS if name != "RF"]
    lags = int(4 * (len(table) / 100) ** (2 / 9))  # Newey and West's rule
    alpha, *betas = regress((table["ours"] - table["RF"]).to_numpy(), table[names].to_numpy(), lags)
    yearly = Estimate(alpha.value * 12, alpha.low * 12, alpha.high * 12)
    return FactorFit(len(table), yearly, dict(zip(names, betas, strict=True)))


def _whole_months(returns: pd.Series) -> pd.Series:
    first, last = returns.index[0].date(), returns.index[-1].date()
    days = pd.DatetimeIndex([day for day, _, _ in calendar.sessions(first - MONTH, last + MONTH)])
    sessions, held = (
        pd.Series(np.ones(len(days)), days).resample("ME").count(),
        returns.resample("ME").count(),
    )
    return monthly_returns(returns)[held == sessions.reindex(held.index)]
