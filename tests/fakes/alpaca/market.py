"""The world outside the account: calendar, assets, prices and announcements."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import wraps
from threading import RLock
from typing import NamedTuple

from storage.market import calendar
from storage.market.calendar import NEW_YORK
from tests.fakes.alpaca.messages import exact

FORTNIGHT = timedelta(days=14)


def locked(method):
    """Tests and the server's threads change the same state."""

    @wraps(method)
    def wrapper(self, *args, **kwargs):
        with self.lock:
            return method(self, *args, **kwargs)

    return wrapper


def as_day(day):
    return date.fromisoformat(str(day)[:10])


def as_moment(when):
    if not isinstance(when, datetime):
        when = datetime.fromisoformat(f"{when} 10:00" if len(str(when)) == 10 else when)
    return (when if when.tzinfo else when.replace(tzinfo=NEW_YORK)).astimezone(UTC)


@dataclass(frozen=True)
class Listing:
    fractionable: bool = True
    tradable: bool = True
    active: bool = True


class Announcement(NamedTuple):
    kind: str
    symbol: str
    day: date
    value: Decimal | str  # a ratio, a rate or the new symbol
    shares: Decimal = Decimal(0)  # of that symbol, for each old one
    cash: Decimal = Decimal(0)


class Market:
    def __init__(self, now):
        self.lock = RLock()
        self.now = as_moment(now)
        self.assets = {}
        self.other_assets = []  # further rows of the list, as they are to be sent
        self.prices = {}
        self.bars = {}
        self.closes = {}
        self.serves_bars = True
        self.announcements = []
        self.sip_history = True
        self._traded_at = {}
        self._closes = {}  # day: its changed close, or None

    @property
    def today(self):
        return self.now.astimezone(NEW_YORK).date()

    @property
    def is_open(self):
        return self.coming_session()[1] <= self.now

    def timestamp(self):
        return self.now.timestamp()

    def sessions(self, start, end):
        return [
            (day, opens, closes)
            for day, opens, usual in calendar.sessions(start, end)
            if (closes := self._closes.get(day, usual))
        ]

    def coming_session(self):
        """The one under way, or else the next."""
        return next(s for s in self.sessions(self.today, self.today + FORTNIGHT) if s[2] > self.now)

    def next_open(self):
        return next(s[1] for s in self.sessions(self.today, self.today + FORTNIGHT) if s[1] > self.now)

    def close_day(self, day):
        self._closes[as_day(day)] = None

    def close_early(self, day, at="13:00"):
        self._closes[as_day(day)] = as_moment(datetime.combine(as_day(day), time.fromisoformat(at)))

    @locked
    def set_prices(self, prices, traded_at=None):
        for symbol, price in prices.items():
            self.assets.setdefault(symbol, Listing())
            self._traded_at[symbol] = traded_at and as_moment(traded_at)
            if price is None:
                self.prices.pop(symbol, None)
            else:
                self.prices[symbol] = exact(price)

    def last_trade_time(self, symbol):
        if pinned := self._traded_at.get(symbol):
            return pinned
        begun = [s for s in self.sessions(self.today - FORTNIGHT, self.today) if s[1] <= self.now]
        return min(self.now, begun[-1][2])

    @locked
    def set_asset(self, symbol, **flags):
        self.assets[symbol] = replace(self.assets.get(symbol, Listing()), **flags)

    @locked
    def delist(self, symbol):
        self.set_prices({symbol: None})
        self.set_asset(symbol, tradable=False, active=False)
        self.scale_closes(symbol, 0, self.today)

    @locked
    def remove_asset(self, symbol):
        self.assets.pop(symbol, None)
        self.prices.pop(symbol, None)

    def set_bars(self, symbol, frame):
        rows = frame.dropna(subset="close").sort_index().to_dict("index")
        self.bars[symbol] = {as_day(day): row for day, row in rows.items()}

    def set_closes(self, symbol, days, closes):
        self.closes[symbol] = {day: close for day, close in zip(days, closes, strict=True) if close > 0}

    @locked
    def scale_closes(self, symbol, factor, since, until=date.max):
        closes, since, until = self.closes.get(symbol, {}), as_day(since), as_day(until)
        self.set_closes(
            symbol, closes, [c * (factor if since <= day < until else 1) for day, c in closes.items()]
        )

    def announce_split(self, symbol, day, ratio):
        kind = "forward_split" if exact(ratio) > 1 else "reverse_split"
        self.announcements.append(Announcement(kind, symbol, as_day(day), exact(ratio)))

    def announce_stock_dividend(self, symbol, day, rate):
        self.announcements.append(Announcement("stock_dividend", symbol, as_day(day), exact(rate)))

    def announce_rename(self, symbol, day, new_symbol):
        self.announcements.append(Announcement("name_change", symbol, as_day(day), new_symbol))

    def announce_spin_off(self, symbol, day, child, shares):
        self.announcements.append(Announcement("spin_off", symbol, as_day(day), child, exact(shares)))

    def announce_merger(self, symbol, day, acquirer="", shares=0, cash=0):
        kind = "stock_and_cash_merger" if shares and cash else "stock_merger" if shares else "cash_merger"
        self.announcements.append(
            Announcement(kind, symbol, as_day(day), acquirer, exact(shares), exact(cash))
        )

    def announce_removal(self, symbol, day):
        self.announcements.append(Announcement("worthless_removal", symbol, as_day(day), ""))
