"""Each bar's open, high, low and close against each other, with only the bar before it to go by."""

from math import isnan, log

import numpy as np

from storage.market.checks.bars import OHLC, SURGE, Bars, distance, wrong_unit

ROUNDING = 1.005  # a price may lie so far outside its range unremarked
SLIGHT = 0.02  # or so far, and the range is as likely to be wrong
FAR, WILD = log(1.15), log(1.4)
ABSURD = 3.0
LONE_OPEN = "is far from both the last close and the day's"
MOST_ASTRAY = 0.2  # of a symbol's bars; more means that its ranges are on another scale than its closes


def drop_impossible(bars: Bars) -> None:
    close, adjusted = bars.close, bars.adj_close
    alone = np.isnan(close).all(axis=0)
    close[:, alone] = adjusted[:, alone]

    def impossible(rows: slice) -> np.ndarray:
        return (np.fmin(close[rows], adjusted[rows]) <= 0) | (np.fmax(close[rows], adjusted[rows]) == np.inf)

    columns, rows = bars.cells(impossible)
    # Some exports give zeros for all the days before a listing: each run is one fault.
    starts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (np.diff(columns, prepend=-1) != 0))
    for first, stop in zip(starts, np.append(starts[1:], len(rows)), strict=False):
        bars.fault(
            columns[first], rows[first], "a non-positive or infinite price", "missing", 1, rows[stop - 1]
        )


def check_ranges(bars: Bars) -> None:
    opens, high, low, close = (bars.tables[name] for name in OHLC)

    def outside(cells: slice | tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        top, bottom = np.fmax(opens[cells], close[cells]), np.fmin(opens[cells], close[cells])
        return (top > high[cells] * ROUNDING) | (bottom * ROUNDING < low[cells]) | (bottom <= 0)

    def suspect(rows: slice) -> np.ndarray:
        body = opens[rows] / close[rows]
        return (
            outside(rows) | (body > np.exp(FAR)) | (body < np.exp(-FAR)) | (high[rows] > low[rows] * ABSURD)
        )

    columns, rows = bars.cells(suspect)
    astray = np.bincount(columns, outside((rows, columns)) & (close[rows, columns] > 0))
    for column in np.flatnonzero(astray > 5).tolist():
        if astray[column] > MOST_ASTRAY * len(priced := bars.priced(column)):
            problem = (
                f"its ranges miss its close on {astray[column]:.0f} days; the close serves for all prices"
            )
            bars.fault(column, priced[0], problem, "repaired", FAR, priced[-1])
            bars.scale(column, slice(None), OHLC[:3], np.nan)
    # Most are only days of a large move, which opened near the last close.
    cells = rows, columns
    gap = np.abs(np.log(opens[cells] / close[rows - 1, columns]))
    doubtful = outside(cells) | ~(gap < FAR) | (rows == 0) | (high[cells] > low[cells] * ABSURD)
    for column, row in zip(columns[doubtful].tolist(), rows[doubtful].tolist(), strict=True):
        if close[row, column] > 0:
            _Bar(bars, column, row).check()


class _Bar:
    """A price that is dropped here is filled in from the close later on."""

    def __init__(self, bars: Bars, column: int, row: int) -> None:
        self.bars, self.column, self.row = bars, column, row
        self.previous = bars.before(column, row)
        self.last = np.nan if self.previous is None else bars.close.item(self.previous, column)

    def __getitem__(self, name: str) -> float:
        return self.bars.tables[name].item(self.row, self.column)

    def check(self) -> None:
        for name in OHLC[:3]:
            if self[name] <= 0 or self[name] == np.inf:
                self._mend(name, np.nan, "is impossible")
        if self["high"] * ROUNDING < self["low"]:
            self._drop_range("are the wrong way round")
        if self._excess(self["close"]) and not self._settle_close():
            return
        if excess := self._excess(self["open"]):
            self._mend_open(f"lies outside the day's range, {self['low']:.6g} to {self['high']:.6g}", excess)
        elif (overshoot := self._overshoot()) > WILD:
            self._mend_open(LONE_OPEN, overshoot)
        elif overshoot:  # a panic at the open can do as much
            self.bars.fault(
                self.column, self.row, f"the open, {self['open']:.6g}, {LONE_OPEN}", "kept", overshoot
            )
        top, bottom = np.fmax(self["open"], self["close"]), np.fmin(self["open"], self["close"])
        wick = np.fmax(self["high"] / top, bottom / self["low"])
        if wick > ABSURD**3:
            self._drop_range("are far from the open and close")
        elif wick > ABSURD and self._is_unwitnessed(log(wick)):
            problem = f"it ranges from {self['low']:.6g} to {self['high']:.6g} on little trading"
            self.bars.fault(self.column, self.row, problem, "kept", 0)

    def _excess(self, price: float) -> float:
        """How far outside the range it lies."""
        if price > self["high"] * ROUNDING:
            return distance(price, self["high"])
        return distance(price, self["low"]) if price * ROUNDING < self["low"] else 0

    def _settle_close(self) -> bool:
        """Either the close or its range is wrong: the further from the last close. False if the bar goes."""
        close, excess = self["close"], self._excess(self["close"])
        edge = self["high"] if close > self["high"] else self["low"]
        agrees = distance(self["open"], close) < excess
        close_is_nearer = not distance(close, self.last) > distance(edge, self.last)
        if excess < SLIGHT or (close_is_nearer and (excess > FAR or agrees)):
            if distance(self["open"], close) > FAR:
                self.bars.scale(self.column, self.row, ["open"], np.nan)
            self._drop_range(f"leave out the close, {close:.6g}")
            return True
        problem = f"lies outside the day's range, {self['low']:.6g} to {self['high']:.6g}"
        by_adjusted = close * np.nan
        if self.previous is not None:
            by_adjusted = self.last * np.exp(
                self.bars.move(self.column, self.previous, self.row, "adj_close")
            )
        if by_adjusted > 0 and not self._excess(by_adjusted):
            self._mend("close", by_adjusted, problem)
        elif (unit := wrong_unit(close, edge, FAR)) and not self._excess(close / unit):
            self._mend("close", close / unit, problem)
            self.bars.scale(self.column, self.row, ["adj_close"], 1 / unit)
        else:
            self.bars.fault(self.column, self.row, f"the close, {close:.6g}, {problem}", "missing", excess)
            return False
        return True

    def _overshoot(self) -> float:
        """How far the open lies beyond both closes, if no trading bears it out."""
        away = np.log(self["open"] / np.array([self["close"], self.last]))
        if isnan(self.last):
            return abs(away[0]) if abs(away[0]) > log(ABSURD) else 0
        size = float(np.abs(away).min()) if away[0] * away[1] > 0 else 0
        # A slip drags the range along with it, and no other trade comes near.
        inside = self["low"] * ROUNDING < self["open"] < self["high"] / ROUNDING
        return size if size > log(ABSURD) or (size > FAR and not inside and self._is_unwitnessed(size)) else 0

    def _is_unwitnessed(self, size: float) -> bool:
        quiet = not self.bars.activity(self.column, self.row) > SURGE
        return quiet and size > 6 * self.bars.swing(self.column, self.row)

    def _mend_open(self, problem: str, size: float) -> None:
        unit = wrong_unit(self["open"], self["close"], FAR)
        price = self["open"] / unit if unit and not self._excess(self["open"] / unit) else np.nan
        for name in ("high", "low"):
            if self[name] == self["open"]:
                self.bars.scale(self.column, self.row, [name], np.nan)
        self._mend("open", price, problem, size)

    def _mend(self, name: str, price: float, problem: str, size: float = FAR) -> None:
        given = self[name]
        remedy = "the close serves" if isnan(price) else f"it should be {price:.6g}"
        size = size if isnan(price) else distance(price, given)
        self.bars.fault(
            self.column, self.row, f"the {name}, {given:.6g}, {problem}; {remedy}", "repaired", size
        )
        self.bars.tables[name][self.row, self.column] = price

    def _drop_range(self, problem: str) -> None:
        problem = f"the low and high, {self['low']:.6g} and {self['high']:.6g}, {problem}"
        self.bars.fault(self.column, self.row, problem, "repaired", 0)
        self.bars.scale(self.column, self.row, ("high", "low"), np.nan)
