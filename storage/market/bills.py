"""What Treasury bills earn in a session, from the factors' monthly `RF`."""

import numpy as np
import pandas as pd

SESSIONS_A_MONTH = 21


def bill_returns(factors: pd.DataFrame | None, days: pd.DatetimeIndex) -> pd.Series:
    """By session. The last month's rate is carried forward; before the first, or without factors, it is 0."""
    if factors is None or (rates := factors["RF"].dropna()).empty:
        return pd.Series(0.0, days)
    months = rates.index.to_numpy().astype("datetime64[M]")
    known = months.searchsorted(days.to_numpy().astype("datetime64[M]"), side="right")
    return pd.Series((1 + np.append(0.0, rates)[known]) ** (1 / SESSIONS_A_MONTH) - 1, days)
