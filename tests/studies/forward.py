"""How often a verdict that is read every day errs, and how often a record stays in its band.

python -m tests.studies.forward DATA [RECORDS]

The noise is what equal weight leaves unexplained of the ensemble's returns from 2015 to 2024.
"""

import sys
from datetime import date

import numpy as np

from bot.logs import quiet
from bot.research import controls, verdict
from bot.research.backtest import run_backtest
from bot.research.edge import LAGS, MIN_SESSIONS, active_returns, measure_edge, sequential_z
from bot.research.forward.expectation import BAND, windows
from bot.research.forward.finding import ALPHA
from bot.settings import Settings
from strategies.series import YEAR


def resampled(rng, days, sessions, block):
    """Places of `sessions` days, in runs of `block` so that calm and wild stretches survive."""
    starts = rng.integers(days, size=sessions // block + 1)
    return ((starts[:, None] + np.arange(block)) % days).ravel()[:sessions]


def running_scores(ours, control):
    """The edge over the control, in standard errors, after each session from the 63rd.

    It is the regression of `measure_edge` in running sums, as a million separate fits take ten minutes.
    """
    n = np.arange(1, len(ours) + 1)
    x, y, xx, xy = (v.cumsum()[MIN_SESSIONS - 1 :] for v in (control, ours, control**2, control * ours))
    terms = np.column_stack([ours, n**0, control, control * ours, control**2])
    products = terms[:, :, None] * terms[:, None]
    for lag in range(1, LAGS + 1):
        products[lag:] += 2 * (1 - lag / (LAGS + 1)) * terms[lag:, :, None] * terms[:-lag, None]
    n = n[MIN_SESSIONS - 1 :]
    u, v, slope = np.array([xx, -x, n * xy - x * y]) / (n * xx - x * x)
    edge = u * y + v * xy
    # A day's influence on the edge is (u + v * control) * (ours - edge - slope * control).
    weights = np.column_stack([u, -u * edge, -u * slope - v * edge, v, -v * slope])
    variance = np.einsum("ni,nij,nj->n", weights, products.cumsum(axis=0)[MIN_SESSIONS - 1 :], weights)
    return edge / np.sqrt(variance * n / (n - 2))


def calls(noise, control, benchmark, edge, records, sessions=5 * YEAR, block=21):
    """For each record, its first reading other than `luck` and that session, or None."""
    rng, found = np.random.default_rng(0), []
    looks = np.arange(MIN_SESSIONS, sessions + 1)
    z = np.array([sequential_z(n, ALPHA) for n in looks])
    for _ in range(records):
        days = resampled(rng, len(noise), sessions, block)
        theirs, index = control[days], benchmark[days]
        ours = theirs + noise[days] + edge / YEAR
        clear = abs(running_scores(ours, theirs)) > z  # on any other day, the reading is `luck`
        readings = (
            (measure_edge(ours[:n], theirs[:n], index[:n], reach).reading, n)
            for n, reach in zip(looks[clear], z[clear], strict=True)
        )
        found.append(next((call for call in readings if call[0] != "luck"), None))
    return found


def share(found, *readings):
    return np.mean([bool(call) and call[0] in readings for call in found])


def in_band(backtest, records):
    """The share of the rows of daily returns in `records` that end inside the backtest's band."""
    low, _, high = np.quantile(np.prod(1 + backtest[windows(len(backtest), records.shape[1])], axis=1), BAND)
    ends = np.prod(1 + records, axis=1)
    return np.mean((low <= ends) & (ends <= high))


def drawn(backtest, records, sessions, block):
    rng = np.random.default_rng(1)
    return np.array([backtest[resampled(rng, len(backtest), sessions, block)] for _ in range(records)])


def main(data, records):
    with quiet():
        result = run_backtest(Settings(data=data), date(2015, 1, 2), date(2024, 12, 31))
        frame = verdict.beside_controls(result.equity, controls.equal_weight(result).equity, "picks")
    ours, control, benchmark = frame.to_numpy().T
    noise, returns = active_returns(ours, control), result.returns.to_numpy()
    noise -= noise.mean()
    print(f"{result}: noise {noise.std() * YEAR**0.5:.1%} a year", flush=True)
    for block in (1, 21, 252):
        shares = [in_band(returns, drawn(returns, records, n, block)) for n in (21, 63, YEAR, 5 * YEAR)]
        print(f"in the band after 1, 3, 12 and 60 months, drawn in runs of {block}:", np.round(shares, 3))
    for edge in (0.0, 0.1):
        found = calls(noise, control, benchmark, edge, records)
        when = np.median([call[1] for call in found if call] or [np.nan])
        print(
            f"true edge {edge:.0%}: called edge {share(found, 'edge'):.1%},",
            f"worse {share(found, 'worse'):.1%}, at a median of {when:.0f} sessions",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1000)
