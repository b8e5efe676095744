"""True prices and events, and a bot that learns of them only as a vendor and a broker show them, day by day.

The vendor's bars reach the bot through the real cache and the real bar checks.
"""

from datetime import date
from typing import NamedTuple

import numpy as np

from bot.simulation.market import build_simulator
from storage.market.calendar import NEW_YORK
from storage.market.market import FIELDS
from storage.market.online.source import Online
from storage.market.online.vendor import ADJUSTED, CLOSE, VOLUME, History
from tests.rig import AlpacaRig, SharedRig, SimulatorRig

OPEN, NEVER = FIELDS.index("open"), 10**6


class Change(NamedTuple):
    """The vendor multiplies some `fields` of some `rows` by `factor`, from the day `since` to `until`."""

    rows: slice
    fields: slice
    factor: float
    since: int
    until: int


class Vendor:
    """`traded` has each symbol's true bars: a row for each of the `days`, and a column for each of FIELDS."""

    name = "Vendor"

    def __init__(self, days, traded):
        self.days, self.traded, self._dates = days, traded, np.array(days, "datetime64[D]")
        self.changes, self.splits, self.dividends = ({symbol: [] for symbol in traded} for _ in range(3))
        self.today, self.is_open = 0, False

    def add(self, symbol, bars):
        self.traded[symbol] = bars
        self.changes[symbol], self.splits[symbol], self.dividends[symbol] = [], [], []

    def rename(self, old, new, row):
        """The whole history moves to the new ticker, and the old one is forgotten."""
        self.traded[new] = self.traded[old].copy()
        self.traded[old][row:] = np.nan
        for table in (self.changes, self.splits, self.dividends):
            table[new] = table.pop(old)

    def rescale(self, symbol, row, ratio, since, until=NEVER):
        """Divides the history before that row, as for a split."""
        self.changes[symbol] += [
            Change(slice(row), slice(VOLUME), 1 / ratio, since, until),
            Change(slice(row), slice(VOLUME, None), ratio, since, until),
        ]

    def list_split(self, symbol, row, ratio, since, until=NEVER):
        self.splits[symbol].append((row, ratio, since, until))

    def show_dividend(self, symbol, row, share, since, until=NEVER):
        """`share` is of the close before that row."""
        self.changes[symbol].append(Change(slice(row), slice(ADJUSTED, VOLUME), 1 - share, since, until))

    def misprint(self, symbol, row, factor, until):
        """One close is wrong, or with NaN missing, from the evening of its day."""
        self.changes[symbol].append(Change(slice(row, row + 1), slice(CLOSE, VOLUME), factor, row, until))

    def history(self, symbols, start, answers):
        first, today = int(np.searchsorted(self._dates, np.datetime64(start))), self.today
        for symbol in symbols:
            bars = self.traded[symbol][: today + 1].copy() if symbol in self.changes else None
            if bars is None or not (bars[:, CLOSE] > 0).any():
                answers[symbol] = None
                continue
            for rows, fields, factor, since, until in self.changes[symbol]:
                if since <= today < until:
                    bars[rows, fields] *= factor
            if self.is_open:  # the unfinished bar has seen only the first trade
                bars[today, :VOLUME] = self.traded[symbol][today, OPEN]
            listed = {
                self.days[row]: r for row, r, since, until in self.splits[symbol] if since <= today < until
            }
            served = np.flatnonzero(bars[:, CLOSE] > 0)
            served = served[served >= min(first, served[-1])]
            answers[symbol] = History(self._dates[served], bars[served], listed)

    def trades(self, symbols, day):
        return {}


class InWorld:
    """A rig whose every job reads the vendor through a new Source, as a new process would."""

    def enter(self, vendor):
        self.vendor, self._rows = vendor, {day: row for row, day in enumerate(vendor.days)}

    def at(self, day: date, time):
        self.go_to(f"{day} {time}")
        self.vendor.today, self.vendor.is_open = self._rows[day], time < "16:00"

    def trader(self, ledger=None):
        self.source = Online([self.vendor], self.home / "cache", now=lambda: self.now().astimezone(NEW_YORK))
        return super().trader(ledger)


class SimulatorInWorld(InWorld, SimulatorRig):
    def now(self):
        return self.clock.now

    def broker(self, decider=None, ledger=None):
        if not decider:
            return self.trader().broker
        return build_simulator(self.settings, decider.loader, self.clock, "simulated", ledger, live=True)


class AtAlpaca(InWorld):
    def now(self):
        return self.alpaca.now

    def at(self, day, time):
        """Alpaca trades at the true open all day, and has the true closes."""
        super().at(day, time)
        row, field = self.vendor.today, OPEN if self.vendor.is_open else CLOSE
        for symbol, bars in self.vendor.traded.items():
            self.alpaca.set_closes(symbol, self.vendor.days[: row + 1], bars[: row + 1, CLOSE].tolist())
            if bars[row, field] > 0:
                self.alpaca.set_prices({symbol: round(bars[row, field], 6)})
            elif symbol in self.alpaca.prices:
                self.alpaca.set_prices({symbol: self.alpaca.prices[symbol]}, traded_at=self.vendor.days[0])


class AlpacaInWorld(AtAlpaca, AlpacaRig):
    pass


class SharedInWorld(AtAlpaca, SharedRig):
    pass
