"""Five-factor alpha and betas, from monthly returns."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from bot.research.edge import Estimate, regress
from bot.research.metrics import monthly_returns
from storage.market import calendar
from storage.market.market import FACTORS

MIN_MONTHS = 18  # three for each coefficient
MONTH = timedelta(days=31)


@dataclass(frozen=True)
class FactorFit:
    months: int
    alpha: Estimate  # a year
    betas: dict[str, Estimate]


def fit_factors(excess: pd.Series, factors: pd.DataFrame | None) -> FactorFit | None:
    """Of daily excess returns. None without enough whole months that have factors, or if nothing was held."""
    from scipy.special import stdtrit  # slow to import, and only a report needs it

    if factors is None or not excess.any():
        return None
    table = factors.join(_whole_months(excess).rename("ours"), how="inner").dropna()
    if len(table) < MIN_MONTHS:
        return None
    names = [name for name in FACTORS if name != "RF"]
    lags = int(4 * (len(table) / 100) ** (2 / 9))  # Newey and West's rule
    student = stdtrit(len(table) - len(names) - 1, 0.975)
    alpha, *betas = regress(table["ours"].to_numpy(), table[names].to_numpy(), lags, student)
    return FactorFit(len(table), alpha.times(12), dict(zip(names, betas, strict=True)))


def _whole_months(returns: pd.Series) -> pd.Series:
    first, last = returns.index[0].date(), returns.index[-1].date()
    days = pd.DatetimeIndex([day for day, _, _ in calendar.sessions(first - MONTH, last + MONTH)])
    sessions, held = (
        pd.Series(np.ones(len(days)), days).resample("ME").count(),
        returns.resample("ME").count(),
    )
    return monthly_returns(returns)[held == sessions.reindex(held.index)]
