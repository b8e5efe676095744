"""Raw tables of bars, with the measures that the checks share and the record of what they found."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from storage.market.grid import Grid
from storage.market.market import FIELDS, PRICES, Fault, Market, Outcome, Split, Unconfirmed
from storage.wording import some

OHLC = PRICES[:4]
BLOCK = 50_000  # cells that are screened at a time, to keep scratch memory small
CALMEST, UNKNOWN_SWING = 0.005, 0.02  # daily
LONG_GAP = np.timedelta64(35, "D")  # monthly bars have none
SURGE = 2.5  # times the usual volume: news does that, and a vendor's slip does not
UNITS = (100.0, 1000.0, 0.01, 0.001)  # as when cents are taken for dollars


class Steps(NamedTuple):
    """Changes from one bar to a symbol's next, by column and then by row."""

    columns: np.ndarray
    previous: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray  # logarithms

    def where(self, keep: np.ndarray) -> Steps:
        return Steps(*(values[keep] for values in self))

    def each(self) -> Iterable[tuple[int, int, int, float]]:
        return zip(*(values.tolist() for values in self), strict=True)


@dataclass
class Bars:
    """A row per date and a column per symbol. Each check changes the tables in place."""

    dates: np.ndarray
    symbols: list[str]
    tables: dict[str, np.ndarray]  # FIELDS, and any of dividend, gain and split
    splits: list[Split] = field(default_factory=list)
    adjusted: bool = False  # the source says that its prices are split-adjusted
    notes: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    unconfirmed: list[tuple[int, int, int, int, list[float]]] = field(default_factory=list)
    rescaled: bool = False  # a split had to be applied

    @classmethod
    def of(cls, grid: Grid) -> Bars:
        names = dict.fromkeys(["close", *FIELDS, *sorted(grid.fields)])
        with ThreadPoolExecutor(2) as pool:  # more would only raise the peak of memory
            return cls(grid.dates, grid.symbols, dict(zip(names, pool.map(grid.table, names), strict=True)))

    @property
    def close(self) -> np.ndarray:
        return self.tables["close"]

    @property
    def adj_close(self) -> np.ndarray:
        return self.tables["adj_close"]

    def keep(self, rows: np.ndarray | slice = slice(None), columns: np.ndarray | None = None) -> None:
        if isinstance(rows, slice) or not rows.all():
            self.dates = self.dates[rows]
            for name, table in self.tables.items():
                self.tables[name] = table[rows]
        if columns is not None and not columns.all():
            self.symbols = [symbol for symbol, kept in zip(self.symbols, columns, strict=True) if kept]
            for name, table in self.tables.items():
                self.tables[name] = table.compress(columns, axis=1)

    def cells(self, test: Callable[[slice], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The columns and rows, in that order, at which `test(rows)` holds."""
        height, width = self.close.shape
        step = max(BLOCK // max(width, 1), 1)
        found = [np.flatnonzero(test(slice(row, row + step))) + row * width for row in range(0, height, step)]
        rows, columns = np.divmod(np.concatenate([*found, np.zeros(0, int)]), max(width, 1))
        order = np.argsort(columns, kind="stable")
        return columns[order], rows[order]

    def steps(self, name: str, beyond: float, per: str | None = None) -> Steps:
        """Where a table, or its ratio to the table `per`, changes by over `beyond`; and across every gap."""
        table, divisor = self.tables[name], self.tables[per] if per else None

        apart = np.diff(self.dates) >= LONG_GAP  # no symbol has a bar in between

        def level(cells: Any) -> np.ndarray:
            return table[cells] if divisor is None else table[cells] / divisor[cells]

        def changes(rows: slice) -> np.ndarray:
            values = level(slice(rows.start, rows.stop + 1))
            ratios, missing = values[1:] / values[:-1], np.isnan(values)
            found = (ratios > 1 + beyond) | (ratios < 1 / (1 + beyond)) | (missing[1:] != missing[:-1])
            found[apart[rows]] = True
            return found

        columns, rows = self.cells(changes)
        previous, rows = rows, rows + 1
        # A step out of a gap starts where the step into it did, which is the one before it in the list.
        resumes = np.flatnonzero(np.isnan(level((previous, columns)))[1:] & (columns[1:] == columns[:-1])) + 1
        previous[resumes] = previous[resumes - 1]
        steps = Steps(columns, previous, rows, np.log(level((rows, columns)) / level((previous, columns))))
        return steps.where(~np.isnan(steps.sizes))

    def priced(self, column: int) -> np.ndarray:
        return np.flatnonzero(self.close[:, column] > 0)

    def before(self, column: int, row: int) -> int | None:
        """The last row before this one that has a close."""
        if row and self.close[row - 1, column] > 0:
            return row - 1
        earlier = np.flatnonzero(self.close[:row, column] > 0)
        return int(earlier[-1]) if len(earlier) else None

    def move(self, column: int, previous: int, row: int, name: str = "close") -> float:
        """The logarithm of the change since the previous close. A missing open reads as the close."""
        price = self.tables[name][row, column]
        base = (self.adj_close if name == "adj_close" else self.close)[previous, column]
        return float(np.log((self.close[row, column] if name == "open" and not price > 0 else price) / base))

    def swing(self, column: int, row: int, sessions: int = 40) -> float:
        """The usual size of a day's move before that row, as a standard deviation that ignores outliers.

        It is at least a tick, which is much of the price of a penny stock.
        """
        closes = self.close[max(row - sessions, 0) : row, column]
        closes = closes[closes > 0]
        if len(closes) < 4:
            return UNKNOWN_SWING
        moves, last = np.sort(np.abs(np.diff(np.log(closes)))), closes.item(-1)
        return max(1.48 * moves.item(len(moves) // 2), CALMEST, float(tick(closes[-3:]) / last))

    def activity(self, column: int, first: int, last: int | None = None) -> float:
        """The highest volume from `first` to `last`, in usual volumes; NaN if that is unknown."""
        volume = self.tables["volume"][:, column]
        earlier = np.sort(volume[max(first - 60, 0) : first])
        earlier = earlier[earlier > 0]
        highest = np.fmax.reduce(volume[first : (last or first) + 1])
        return float(highest / earlier[len(earlier) // 2]) if len(earlier) else np.nan

    def scale(self, column: int, rows: int | slice, names: Iterable[str], factor: float) -> None:
        for name in self.tables.keys() & set(names):
            self.tables[name][rows, column] *= factor

    def remember(self, column: int, rows: range, exposed: int, base: int, *, trusted: bool = True) -> None:
        """Call before mending bars that only the later row `exposed` shows to be wrong."""
        for row in rows:
            prices = np.array([self.tables[name][[row, base], column] for name in PRICES])
            prices = np.where(prices > 0, prices, prices[PRICES.index("close")])
            multiples = prices[:, 0] / prices[:, 1] * (1 if trusted else np.nan)
            self.unconfirmed.append((column, row, exposed, base, multiples.tolist()))

    def fault(
        self, column: int, row: int, problem: str, outcome: Outcome, size: float, last: int = 0
    ) -> None:
        """Records it, and blanks the prices from `row` to `last` if they are to be missing."""
        day, until = self.dates[row].item(), self.dates[max(last, row)].item()
        self.faults.append(Fault(self.symbols[column], day, problem, outcome, abs(size), until))
        if outcome == "missing":
            self.scale(column, slice(row, max(last, row) + 1), PRICES, np.nan)

    def note(self, columns: ArrayLike, text: str) -> None:
        if np.any(columns):
            self.notes.append(text.format(some(self.symbols[c] for c in np.flatnonzero(columns))))

    def market(self, stop: int) -> Market:
        """The rows before `stop`, of the symbols that have prices or faults in them."""
        days, names = self.dates.tolist(), self.symbols
        mended = {fault[:2] for fault in self.faults if fault.outcome != "kept"}
        faults = [
            fault
            for fault in self.faults
            if stop and fault.day <= days[stop - 1] and (fault.outcome != "kept" or fault[:2] not in mended)
        ]
        unconfirmed = [
            Unconfirmed(names[column], days[row], days[exposed], days[base], tuple(multiples))
            for column, row, exposed, base, multiples in self.unconfirmed
            if row < stop
        ]
        self.tables = {name: self.tables[name] for name in FIELDS}
        self.keep(
            slice(stop), (self.close[:stop] > 0).any(axis=0) | np.isin(names, [f.symbol for f in faults])
        )
        tables: dict[str, Any] = self.tables
        kept = set(self.symbols)
        return Market(
            self.dates,
            tuple(self.symbols),
            **tables,
            splits=tuple(sorted({s[:2]: s for s in self.splits if s.symbol in kept}.values())),
            faults=tuple(sorted(faults, key=lambda fault: (fault.outcome == "kept", -fault.size))),
            unconfirmed=tuple(unconfirmed),
            notes=tuple(self.notes),
        )


def tick(prices: np.ndarray) -> np.ndarray:
    """What each column of prices was rounded to: a cent, or at most a hundredth of one."""
    return np.where((np.abs(prices * 100 - np.rint(prices * 100)) < 1e-3).all(axis=0), 0.01, 0.0001)


def distance(a: float, b: float) -> float:
    return abs(log(a / b))


def wrong_unit(price: float, near: float, within: float) -> float | None:
    """What to divide `price` by, if it is a hundred or a thousand times off."""
    return next((unit for unit in UNITS if distance(price / unit, near) < within), None)


def times(size: float) -> str:
    """A logarithm of a change, as it reads in a message."""
    factor = float(np.exp(size))
    return f"{factor - 1:+,.1%}" if abs(size) < 0.1 or factor < 0.02 else f"{factor - 1:+,.0%}"
