"""The one road from a source's raw bars to a Market, whether they come from a file, a frame or a vendor."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from storage.market import calendar
from storage.market.checks import breaks, dividends, ranges, spikes, splits
from storage.market.checks.bars import Bars
from storage.market.market import Fault, Market
from storage.market.symbols import KNOWN, Tickers
from storage.wording import some

HINDSIGHT = timedelta(days=14)  # read past the end, to tell a spike in the last bars from a move
CONTEXT = timedelta(days=120)  # read before a single day, to judge its bar
NAMED_FAULTS = 5


def to_market(
    read: Callable[[date], Bars],
    end: date,
    *,
    adjusted: bool,
    tickers: Tickers = KNOWN,
    asked: Collection[str] | None = None,
) -> Market:
    """`read(day)` gives the bars through that day. If `adjusted`, they claim to be split-adjusted."""
    # A later split rescales earlier prices, and every period must come out on the same scale.
    for last in (min(end, date.max - HINDSIGHT) + HINDSIGHT, date.max) if adjusted else (date.max,):
        bars = read(last)
        bars.adjusted = adjusted
        with np.errstate(divide="ignore", invalid="ignore"):
            _check(bars, tickers, asked)
        if not bars.rescaled:
            break
    market = bars.market(int(np.searchsorted(bars.dates, np.datetime64(end), "right")))
    return replace(market, tickers=tickers, notes=(*market.notes, *describe(market.faults)))


def describe(faults: Collection[Fault]) -> list[str]:
    """The largest, a line each."""
    lines = [f"{'Odd' if f.outcome == 'kept' else 'Bad'} bar: {f}." for f in list(faults)[:NAMED_FAULTS]]
    if more := len(faults) - len(lines):
        lines[-1] += f" `kellybot data check` lists {more} more."
    return lines


def _check(bars: Bars, tickers: Tickers, asked: Collection[str] | None) -> None:
    _drop_closed_days(bars)
    ranges.drop_impossible(bars)
    _join_renamed(bars, tickers, asked)
    splits.list_splits(bars)
    columns = tickers.positions(bars.symbols)
    bars.splits = [
        s._replace(symbol=bars.symbols[columns[s.symbol]]) for s in bars.splits if s.symbol in columns
    ]
    ranges.check_ranges(bars)
    spikes.check_adjusted_spikes(bars)
    spikes.check_spikes(bars)
    dividends.add_gains(bars)
    splits.check_splits(bars)
    _fill_adjusted_close(bars)
    _fill_ranges(bars)
    dividends.check_dividends(bars)
    breaks.check_breaks(bars)


def _drop_closed_days(bars: Bars) -> None:
    is_open = calendar.is_session(bars.dates)
    if len(priced := bars.dates[~is_open][~np.isnan(bars.close[~is_open]).all(axis=1)]):
        bars.notes.append(f"Bars on days the NYSE was closed are left out: {some(map(str, priced))}.")
    bars.keep(is_open)


def _join_renamed(bars: Bars, tickers: Tickers, asked: Collection[str] | None) -> None:
    """Bars under a former ticker lead into those under the newer, unless they are another security's."""
    column = {symbol: index for index, symbol in enumerate(bars.symbols)}
    kept, strangers = np.ones(len(column), dtype=bool), np.zeros(len(column), dtype=bool)
    for chain in sorted({names for symbol in column if len(names := tickers.names(symbol)) > 1}):
        rows = {
            column[name]: priced
            for name in chain
            if name in column and len(priced := bars.priced(column[name]))
        }
        for index, priced in rows.items():
            symbol = bars.symbols[index]
            meant = asked is None or (symbol in asked and len(rows) == 1)
            strangers[index] = not meant and bars.dates[priced[0]] >= tickers.reused_on(symbol)
        own = [index for index in rows if not strangers[index]]
        if (
            len(own) == 2
            and rows[own[0]][-1] < rows[own[1]][0]
            and not tickers.is_reused(bars.symbols[own[1]])
        ):
            own.reverse()  # an undated alias does not say which name came first
        for old in own[1:]:
            kept[old] = not _join(bars, old, own[0])
            strangers[old] = kept[old] and asked is not None and tickers.is_reused(bars.symbols[old])
    bars.note(strangers, "The bars under {} are left out: the ticker has passed to another security.")
    bars.keep(columns=kept & ~strangers)


def _join(bars: Bars, old: int, new: int) -> bool:
    close, adjusted = bars.close, bars.adj_close
    first = bars.priced(new)[0]
    last = np.flatnonzero(close[: first + 1, old] > 0)[-1:]
    if not len(last) or abs(close[first, old] / close[first, new] - 1) > 0.01:
        return False
    step = adjusted[first, new] / close[first, new] * close[last, old] / adjusted[last, old]
    adjusted[:, old] *= np.nan_to_num(step, nan=1)
    for table in bars.tables.values():
        table[:first, new] = table[:first, old]
    return True


def _fill_adjusted_close(bars: Bars) -> None:
    """From the bars around it or, where there is none at all, from the listed dividends."""
    priced, paid = bars.close > 0, bars.tables.get("dividend")
    no_dividends = np.zeros(len(bars.symbols), dtype=bool)
    for column in np.flatnonzero((priced & np.isnan(bars.adj_close)).any(axis=0)):
        rows = np.flatnonzero(priced[:, column])
        prices = bars.close[rows, column]
        factor = bars.adj_close[rows, column] / prices
        if len(known := np.flatnonzero(factor > 0)):
            factor = factor[known[np.maximum(np.searchsorted(known, np.arange(len(rows)), "right") - 1, 0)]]
        elif paid is None or np.isnan(paid[:, column]).all():
            no_dividends[column], factor = True, np.ones(len(rows))
        else:
            left = 1 - np.diff(np.nancumsum(paid[:, column])[rows]) / prices[:-1]
            factor = np.append(np.cumprod(np.where(left > 0, left, 1)[::-1])[::-1], 1)
        bars.adj_close[rows, column] = prices * factor
    np.copyto(bars.adj_close, np.nan, where=~priced)
    bars.note(
        no_dividends, "No adjusted close for {}: returns lack dividends, unless the closes include them."
    )


def _fill_ranges(bars: Bars) -> None:
    """Gives every bar that has a close its other prices. An unknown volume stays NaN."""
    tables, close, priced = bars.tables, bars.close, bars.close > 0
    listed, has_open = priced.any(axis=0), tables["open"] > 0
    bars.note(listed & np.isnan(tables["volume"]).all(axis=0), "No volumes for {}: liquidity is unknown.")
    bars.note(listed & ~has_open.any(axis=0), "No opening prices for {}: trades fill at the close.")
    np.copyto(tables["open"], close, where=priced & ~has_open)
    for name, pick in (("high", np.maximum), ("low", np.minimum)):
        if (gaps := priced & ~(tables[name] > 0)).any():
            tables[name][gaps] = pick(tables["open"][gaps], close[gaps])
