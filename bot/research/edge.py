"""The edge: what daily excess returns made beyond their controls, and whether luck can explain it.

Every verdict rests on `measure_edge`, whether on a backtest, an audit or a live record.
"""

from dataclasses import dataclass
from math import log, sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from strategies.series import YEAR

MIN_SESSIONS = 63
Z_95 = 1.96
LAGS = 5
FLAT = 1e-12
NEGLIGIBLE = 0.001  # a year: what rounding and a few skipped trades amount to
TIGHTEST_AT = 756  # the sessions for which the confidence sequence is tuned


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval, which is 95% unless another `z` was asked for."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True)
class Edge:
    """Yearly intercepts: on the control alone, and with the benchmark as a second regressor."""

    over_control: Estimate
    over_both: Estimate

    @property
    def reading(self) -> Literal["edge", "worse", "luck"]:
        """Both intervals must clear zero. Otherwise a copy of the index has an edge whenever it leads."""
        if min(self.over_control.low, self.over_both.low) > NEGLIGIBLE:
            return "edge"
        return "worse" if max(self.over_control.high, self.over_both.high) < -NEGLIGIBLE else "luck"


def measure_edge(
    returns: ArrayLike, control: ArrayLike, benchmark: ArrayLike, z: float = Z_95
) -> Edge | None:
    """Takes the daily excess returns of the same sessions. None under three months, or if all was cash."""
    ours, both = np.asarray(returns, float), np.column_stack([control, benchmark])
    if len(ours) < MIN_SESSIONS or both[:, 0].std() < FLAT:
        return None
    return Edge(*(regress(ours, causes, LAGS, z)[0].times(YEAR) for causes in (both[:, :1], both)))


def active_returns(returns: np.ndarray, control: np.ndarray) -> np.ndarray:
    """What the control leaves unexplained each day, with the intercept. Their mean is the daily edge."""
    return returns - regress(returns, control, lags=0)[1].value * control


def regress(outcome: np.ndarray, causes: np.ndarray, lags: int, z: float = Z_95) -> list[Estimate]:
    """Least squares: the intercept, then each slope, plus or minus `z` Newey-West standard errors."""
    design = np.column_stack([np.ones(len(outcome)), causes])
    inverse = np.linalg.pinv(design)
    values = inverse @ outcome
    influence = inverse * (outcome - design @ values)  # of each observation on each coefficient
    variance = (influence**2).sum(axis=1)
    for lag in range(1, lags + 1):
        variance += 2 * (1 - lag / (lags + 1)) * (influence[:, lag:] * influence[:, :-lag]).sum(axis=1)
    reach = z * np.sqrt(variance * len(design) / (len(design) - len(values)))
    return [Estimate(v, v - r, v + r) for v, r in zip(values.tolist(), reach.tolist(), strict=True)]


def sequential_z(sessions: int, alpha: float = 0.05) -> float:
    """The `z` of an interval that may be looked at every day, and still errs in only `alpha` of records.

    It is the normal-mixture confidence sequence of Howard, Ramdas, McAuliffe and Sekhon (2021).
    """
    level = 2 * log(1 / alpha)
    evidence = (level + log(1 + level)) / TIGHTEST_AT * sessions
    return sqrt((1 + evidence) / evidence * (level + log(1 + evidence)))
