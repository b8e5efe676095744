"""The payouts that the adjusted close implies, against those that are listed and against the price."""

from math import log

import numpy as np

from storage.market.checks.bars import OHLC, Bars, Steps, tick, times

SMALLEST = 0.002  # of the price; a smaller difference does not matter
UNPAID = 0.06  # a payout this large that is not listed, and that the price does not drop by, is none
MISLISTED = 0.15  # nor is one this large that is listed
CONVINCING = 20  # dividends; fewer leave a doubt whether the closes include them
NEARBY = 5  # bars by which a listed ex-date may miss that of the adjusted close


def factor_steps(bars: Bars, beyond: float = SMALLEST) -> Steps:
    """Where the adjusted close changes against the close, by more than their rounding."""
    steps = bars.steps("adj_close", beyond, per="close")
    return steps.where(np.abs(steps.sizes) > np.maximum(_noise(bars, *steps[:3]), beyond))


def listed_yield(bars: Bars, column: int, previous: int, row: int) -> float:
    """The dividends listed after one bar and up to another, as a fraction of the first's close."""
    if "dividend" not in bars.tables:
        return 0
    return float(
        np.nansum(bars.tables["dividend"][previous + 1 : row + 1, column]) / bars.close[previous, column]
    )


def add_gains(bars: Bars) -> None:
    """A fund's capital gain is paid like a dividend. The price shows if the dividend includes it."""
    if (gains := bars.tables.pop("gain", None)) is None:
        return
    paid = bars.tables.setdefault("dividend", np.zeros_like(gains))
    for column, row in zip(*bars.cells(lambda rows: (gains[rows] > 0) & (bars.close[rows] > 0)), strict=True):
        if (previous := bars.before(column, row)) is not None:
            dividend, gain = np.nan_to_num(paid[row, column]), gains[row, column]
            drop = bars.close[previous, column] - bars.close[row, column]
            if dividend < gain or drop > dividend + gain / 2:
                paid[row, column] = dividend + gain


def check_dividends(bars: Bars) -> None:
    listed = _listed(bars)
    _check_listed(bars, _unless_in_closes(bars, listed))
    steps, width = factor_steps(bars), len(bars.dates)
    places = listed.columns * width + listed.rows
    here = steps.columns * width + steps.rows
    is_listed = np.searchsorted(places, here + NEARBY, "right") > np.searchsorted(places, here - NEARBY)
    # A list may begin later than the prices, or end sooner.
    first, last = (np.searchsorted(places, (steps.columns + end) * width) for end in (0, 1))
    position = np.searchsorted(places, here)
    omitted = ~is_listed & (first < position) & (position < last)
    drops = np.log(bars.close[steps.previous, steps.columns] / bars.close[steps.rows, steps.columns])
    unfelt = (steps.sizes > 10 * SMALLEST) & (drops < steps.sizes / 3)
    for index in np.flatnonzero((steps.sizes < 0) | unfelt | omitted):
        column, previous, row, size = (values[index].item() for values in steps)
        _check_implied(bars, column, previous, row, size, is_listed[index], omitted[index])


def _check_implied(
    bars: Bars, column: int, previous: int, row: int, size: float, listed: bool, omitted: bool
) -> None:
    amount = bars.close[previous, column] * (1 - np.exp(-size))
    claim = f"{'a payout of' if listed else 'adj_close implies a payout of'} {amount:.4g}"
    traded = bars.tables["volume"][previous, column] != 0
    unfelt = size > 0 and traded and _favours(bars, column, previous, row, 0, size)
    move = bars.move(column, previous, row)
    if size < 0 and abs(move + size) < abs(move) / 2 and -size > 2 * bars.swing(column, row):
        bars.scale(column, slice(row), [*OHLC, "dividend"], np.exp(-size))
        bars.fault(column, row, f"the close steps {times(-size)} against adj_close", "repaired", size)
        return
    if size < 0:
        problem = f"adj_close steps {times(size)} against the close"
    elif unfelt and (omitted or size > (MISLISTED if listed else UNPAID)):
        problem = f"{claim}, which the price does not drop by"
    else:
        if unfelt or omitted:
            why = "which the price does not drop by" if unfelt else "which is not listed"
            bars.fault(column, row, f"{claim}, {why}", "kept", size)
        return
    bars.scale(column, slice(row), ["adj_close"], np.exp(size))
    bars.fault(column, row, problem, "repaired", size)


def _listed(bars: Bars) -> Steps:
    """Each listed dividend, at the first bar from its day on, as the step that it should make."""
    paid = bars.tables.get("dividend")
    if paid is None:
        return Steps(*np.zeros((4, 0), dtype=int))
    columns, rows = bars.cells(lambda rows: paid[rows] > 0)
    amounts, previous = paid[rows, columns], rows - 1
    for index in np.flatnonzero(np.isnan(bars.close[rows, columns] + bars.close[previous, columns])):
        priced = bars.priced(columns[index])
        after = int(np.searchsorted(priced, rows[index]))
        previous[index], rows[index] = priced[after - 1 : after + 1] if 0 < after < len(priced) else (-1, 0)
    sizes = -np.log(np.maximum(1 - amounts / bars.close[previous, columns], 1e-3))
    return Steps(columns, previous, rows, sizes).where(previous >= 0)


def _unless_in_closes(bars: Bars, listed: Steps) -> Steps:
    """Deals with the symbols whose adjusted close has none of their dividends. Returns the others' dividends.

    The closes may include them already. If they do not, they drop by them, taken all together.
    """
    columns, sizes = listed.columns, listed.sizes
    implied = np.abs(_implied(bars, listed))
    has_none = np.bincount(columns, implied) < np.bincount(columns, sizes) / 100
    lacking = listed.where(has_none[columns] & (sizes < MISLISTED))
    drops = np.log(
        bars.close[lacking.previous, lacking.columns] / bars.tables["open"][lacking.rows, lacking.columns]
    )
    dropped = lacking.sizes @ drops > lacking.sizes @ lacking.sizes / 2
    if not dropped and len(lacking.rows) > CONVINCING:
        text = "The closes of {} do not drop by their listed dividends, and are taken to include them."
        bars.note(np.bincount(lacking.columns), text)
    else:
        for column in np.unique(lacking.columns):
            _add_dividends(bars, column, lacking.where(lacking.columns == column), dropped)
    return listed.where(~has_none[columns] | (sizes >= MISLISTED))


def _add_dividends(bars: Bars, column: int, own: Steps, dropped: bool) -> None:
    amount = bars.close[own.previous[0], column] * (1 - np.exp(-own.sizes[0]))
    others = f", and {len(own.rows) - 1} later ones" if len(own.rows) > 1 else ""
    problem = f"adj_close lacks the listed dividend of {amount:.4g}{others}"
    if dropped:
        later = np.bincount(own.rows - 1, own.sizes, len(bars.dates))[::-1].cumsum()[::-1]
        bars.adj_close[:, column] *= np.exp(-later)
    else:
        problem += ", but the close may include it"
    bars.fault(column, own.rows[0], problem, "repaired" if dropped else "kept", own.sizes.sum(), own.rows[-1])


def _check_listed(bars: Bars, listed: Steps) -> None:
    implied = _implied(bars, listed)
    slack = _noise(bars, *listed[:3]) + listed.sizes / 10
    for index in np.flatnonzero(np.abs(implied - listed.sizes) > slack):
        column, previous, row, size = (values[index].item() for values in listed)
        given, close = implied[index], bars.close[previous, column]
        near = slice(max(row - NEARBY, 0), row + NEARBY)
        around = bars.adj_close[near, column] / bars.close[near, column]
        around = around[around > 0]
        together = listed.sizes[(listed.columns == column) & (np.abs(listed.rows - row) < NEARBY)].sum()
        later = np.prod(
            [s.ratio for s in bars.splits if s.symbol == bars.symbols[column] and s.day > bars.dates[row]]
        )
        # It may be dated a little differently, or given as it was paid, before later splits.
        if min(abs(log(around[-1] / around[0]) - together), abs(given - size / later)) <= slack[index]:
            continue
        amounts = close * (1 - np.exp(-np.array([given, size])))
        problem = f"adj_close implies a payout of {amounts[0]:.4g}, where {amounts[1]:.4g} is listed"
        lacking = abs(given) < slack[index] - size / 10
        if lacking:
            problem = f"adj_close lacks the listed dividend of {amounts[1]:.4g}"
        drop = -bars.move(column, previous, row, "open")
        if abs(drop - size) < abs(drop - given) or (
            lacking and not _favours(bars, column, previous, row, given, size)
        ):
            bars.scale(column, slice(row), ["adj_close"], np.exp(given - size))
            bars.fault(column, row, problem, "repaired", given - size)
        else:
            bars.fault(column, row, problem, "kept", given - size)


def _implied(bars: Bars, steps: Steps) -> np.ndarray:
    before, after = ((steps.previous, steps.columns), (steps.rows, steps.columns))
    return np.log(bars.adj_close[after] / bars.close[after] * bars.close[before] / bars.adj_close[before])


def _favours(bars: Bars, column: int, previous: int, row: int, payout: float, other: float) -> bool:
    """Whether the price clearly drops by `payout` and not by `other`, at the open and at the close."""
    drops = (-bars.move(column, previous, row, name) for name in ("open", "close"))
    nearer = all(abs(drop - payout) < abs(drop - other) / 2 for drop in drops)
    return nearer and abs(payout - other) > 4 * bars.swing(column, row)


def _noise(bars: Bars, columns: np.ndarray, previous: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How far a step may be off because the prices were rounded."""
    noise = np.full(len(rows), SMALLEST)
    for table in (bars.close, bars.adj_close):
        prices = np.array([table[previous, columns], table[rows, columns]])
        noise += np.minimum(tick(prices) / prices.min(axis=0), 0.1)
    return noise
