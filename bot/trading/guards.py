"""Limits on what is bought, and on how far the account may fall."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from decimal import Decimal

import numpy as np
from msgspec.structs import replace

from bot.alerts import Alerts
from bot.formats import money, percent
from bot.settings import Settings
from bot.trading.plan import shrink
from broker.base import MIN_BUY, CorporateAction
from storage.ledger.journal import Journal
from storage.ledger.records import Equity, Pause, PlannedTrade, Portfolio, Record, Resume
from storage.market.market import Market

MAX_PRICE_GAP = 0.40
MAX_VOLUME_SHARE = 0.10
VOLUME_SESSIONS = 20


def guard_buys(
    trades: Sequence[PlannedTrade], market: Market, as_of: date, actions: Collection[CorporateAction]
) -> tuple[list[PlannedTrade], dict[str, str]]:
    """The trades that may go, and by symbol why a buy was dropped or cut. Sales always pass.

    `actions` are those of the day of the trades.
    """
    stop = market.rows_through(as_of)
    closes = market.close[stop - 1].tolist()
    recent = market.volume[max(stop - VOLUME_SESSIONS, 0) : stop]
    last_volumes = recent[-1].tolist() if stop else []
    allowed, notes = [], {}
    for trade in trades:
        if trade.side == "buy":
            column, price = market.columns.get(trade.symbol), float(trade.price)
            if column is None or not closes[column] > 0:
                notes[trade.symbol] = f"not bought: the data has no close for {as_of}"
                continue
            close, amount = closes[column], float(trade.amount)
            gap = abs(price / close - 1)
            if gap > MAX_PRICE_GAP and not _is_explained(price / close, trade.symbol, market, as_of, actions):
                notes[trade.symbol] = f"not bought: {money(price)} is {percent(gap)} from the last close"
                continue
            # Most buys would be small enough if nothing had traded but on the last day.
            is_small = amount <= MAX_VOLUME_SHARE * last_volumes[column] / VOLUME_SESSIONS * close
            if (
                not is_small
                and 0 < (limit := MAX_VOLUME_SHARE * _mean_volume(recent[:, column]) * close) < amount
            ):
                notes[trade.symbol] = f"buy cut to {money(limit)}, a tenth of the daily volume"
                trade = shrink(trade, Decimal(limit))
                if trade.amount < MIN_BUY:
                    continue
        allowed.append(trade)
    return allowed, notes


def _mean_volume(volumes: np.ndarray) -> float:
    """Zero on every day means that the source reports no volume, not that nothing trades."""
    reported = [volume for volume in volumes.tolist() if volume >= 0]
    return sum(reported) / max(len(reported), 1)


def _is_explained(
    move: float, symbol: str, market: Market, as_of: date, actions: Collection[CorporateAction]
) -> bool:
    """On an ex-date the last close is of other shares. And data may be adjusted for splits still to come."""
    later = market.splits_after(as_of)[market.columns[symbol]]
    return any(action.symbol == symbol for action in actions) or abs(move / later - 1) <= MAX_PRICE_GAP


def within_band(
    targets: Mapping[str, float], values: Mapping[str, float], capital: float, band: float
) -> bool:
    """Whether every weight is within `band` of its target."""
    weights = {symbol: value / (capital or 1) for symbol, value in values.items()}
    return all(abs(weights.get(s, 0.0) - targets.get(s, 0.0)) <= band for s in {*weights, *targets})


def watch_drawdown(
    portfolio: Portfolio, rows: Sequence[Equity], journal: Journal, settings: Settings, alerts: Alerts
) -> tuple[Portfolio, list[Record]]:
    """Alerts and a pause for the record that ends in `rows`. Neither outlives the error that caused it."""
    records: list[Record] = []
    fall = 1 - rows[-1].total_growth / rows[-1].peak
    if fall >= settings.drawdown_alert:
        records += alerts.open(
            "drawdown", f"The account is {percent(fall)} below its peak", f"As of {rows[-1].day}."
        )
    elif fall < settings.drawdown_alert / 2:  # the slack keeps it from flapping
        records += alerts.resolve("drawdown", "The drawdown has eased")
    if not settings.drawdown_halt:
        return portfolio, records
    pause = journal.pause(portfolio.id)
    if portfolio.halted_on and not pause:  # the user has resumed: the next halt takes as large a fall again
        portfolio = replace(portfolio, halted_on=None, guard_from=portfolio.halted_on)
    record = [row for row in journal.closes(portfolio.id) if row.day < rows[0].day] + list(rows)
    breach = _first_breach(record, portfolio.guard_from, settings.drawdown_halt)
    if breach and not pause:
        reason = f"On {breach[0]} the account was {percent(breach[1])} below its peak, past drawdown_halt"
        return replace(portfolio, halted_on=breach[0]), [*records, Pause(portfolio.id, reason, by_guard=True)]
    if portfolio.halted_on and pause and pause.by_guard and not breach and portfolio.halted_on >= rows[0].day:
        ended = alerts.resolve("guard", "Trading has resumed: the fall that halted it was an error")
        return replace(portfolio, halted_on=None), [*records, *ended, Resume(portfolio.id)]
    return portfolio, records


def _first_breach(rows: Sequence[Equity], since: date | None, limit: float) -> tuple[date, float] | None:
    peak = 0.0 if since else 1.0
    for row in rows:
        if not since or row.day >= since:
            peak = max(peak, row.total_growth)
            if peak and (fall := 1 - row.total_growth / peak) >= limit:
                return row.day, fall
    return None
