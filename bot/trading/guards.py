"""Limits on what is bought, and on how far the account may fall."""

from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal

import numpy as np

from bot.alerts import Alerts
from bot.formats import money, percent
from bot.settings import Settings
from bot.trading.plan import shrink
from broker.base import MIN_BUY
from storage.ledger.records import Book, Equity, Pause, PlannedTrade, Record
from storage.market.market import Market

MAX_PRICE_GAP = 0.40
MAX_VOLUME_SHARE = 0.10
VOLUME_SESSIONS = 20


def guard_buys(
    trades: Sequence[PlannedTrade], market: Market, as_of: date, splits_today: Mapping[str, float]
) -> tuple[list[PlannedTrade], dict[str, str]]:
    """The trades that may go, and by symbol why a buy was dropped or cut. Sales always pass."""
    stop = market.rows_through(as_of)
    closes = market.close[stop - 1].tolist()
    recent = market.volume[max(stop - VOLUME_SESSIONS, 0) : stop]
    # Zero on every day means that the source reports no volume, not that nothing trades.
    volumes = (np.nansum(recent, axis=0) / np.maximum((recent >= 0).sum(axis=0), 1)).tolist()
    allowed, notes = [], {}
    for trade in trades:
        if trade.side == "buy":
            column, price = market.columns.get(trade.symbol), float(trade.price)
            if column is None or not closes[column] > 0:
                notes[trade.symbol] = f"not bought: the data has no close for {as_of}"
                continue
            close, limit = closes[column], MAX_VOLUME_SHARE * volumes[column] * closes[column]
            # On an ex-date the source may or may not have rescaled the last close yet.
            gap = min(abs(price / close - 1), abs(price * splits_today.get(trade.symbol, 1) / close - 1))
            if gap > MAX_PRICE_GAP:
                notes[trade.symbol] = f"not bought: {money(price)} is {percent(gap)} from the last close"
                continue
            if 0 < limit < float(trade.amount):
                notes[trade.symbol] = f"buy cut to {money(limit)}, a tenth of the daily volume"
                trade = shrink(trade, Decimal(limit))
                if trade.amount < MIN_BUY:
                    continue
        allowed.append(trade)
    return allowed, notes


def watch_drawdown(
    book: Book, rows: Sequence[Equity], settings: Settings, alerts: Alerts, paused: bool
) -> list[Record]:
    """Alerts, and a pause, for new closes. The next halt is measured from the last one."""
    records: list[Record] = []
    for row in rows:
        book.peak = max(book.peak, row.total_growth)
        book.peak_since_halt = max(book.peak_since_halt, row.total_growth)
        fall = 1 - row.total_growth / (book.peak_since_halt or 1)
        if settings.drawdown_halt and fall >= settings.drawdown_halt and not paused:
            reason = f"On {row.day} the account was {percent(fall)} below its peak, past drawdown_halt"
            book.peak_since_halt, paused = row.total_growth, True
            records.append(Pause(reason, by_guard=True))
    fall = 1 - rows[-1].total_growth / book.peak
    if fall >= settings.drawdown_alert:
        records += alerts.open(
            "drawdown", f"The account is {percent(fall)} below its peak", f"As of {rows[-1].day}."
        )
    elif fall < settings.drawdown_alert / 2:  # the slack keeps it from flapping
        records += alerts.resolve("drawdown", "The drawdown has eased")
    return records
