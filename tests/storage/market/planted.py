"""Plants a fault in clean prices, loads them from a source, and compares what a trader would earn."""

from datetime import date
from types import SimpleNamespace

import numpy as np
import pandas as pd

from storage.market.files.source import Files, Frame
from storage.market.market import FIELDS, PRICES
from storage.market.online.alpaca import Alpaca
from storage.market.online.source import Online
from storage.market.online.yahoo import Yahoo
from storage.market.synthetic import synthetic_market
from tests.fakes.yahoo import FakeYahoo

START, END = date(2024, 1, 2), date(2024, 10, 31)
OHLC, ALL = list(PRICES[:4]), list(PRICES)
RATIOS = [1.1, 1.25, 1.5, 2, 3, 7, 10, 35, 1 / 2, 1 / 8, 1 / 35]


def clean_bars(seed):
    """One stock's bars, with its dividends listed."""
    market = synthetic_market(START, END, ["ACME"], seed=seed)
    bars = pd.DataFrame(
        {name: getattr(market, name)[:, 0] for name in FIELDS}, pd.DatetimeIndex(market.dates)
    )
    factor = bars.adj_close / bars.close
    paid = (bars.close.shift() * (1 - factor.shift() / factor)).fillna(0)
    return market, bars.assign(dividend=paid.where(paid > 1e-6, 0), split=1.0)


def scale(bars, rows, columns, factor):
    bars.loc[bars.index[rows], columns] *= factor


def off(rng, least):
    """A factor from `least` to a thousand, or down as far; often exactly a hundred."""
    size = 100 if rng.random() < 0.25 else least * (1000 / least) ** rng.random() ** 3
    return size if rng.random() < 0.5 else 1 / size


def cell(columns, least):
    return lambda bars, row, rng: scale(bars, slice(row, row + 1), columns, off(rng, least))


def stretch(bars, row, rng):
    scale(bars, slice(row, row + rng.integers(2, 6)), ALL, off(rng, 1.5))


def other_units(bars, row, rng):
    scale(bars, slice(row, row + rng.choice([20, 500])), ALL, rng.choice([100, 0.01]))


def zero(bars, row, rng):
    scale(bars, slice(row, row + 1), rng.choice(ALL), rng.choice([0, -1]))


def split(columns, times, listed=True):
    def plant(bars, row, rng):
        ratio = rng.choice(RATIOS if listed else RATIOS[3:])
        scale(bars, slice(row), columns, ratio**times)
        if "close" in columns:
            scale(bars, slice(row), ["dividend"], ratio**times)
            scale(bars, slice(row), ["volume"], ratio**-times)
        scale(bars, slice(row, row + 1), ["split"], ratio if listed else 1)

    return plant


def adjusted_step(bars, row, rng):
    scale(bars, slice(row), ["adj_close"], off(rng, 1.15))


def dividend(times):
    """A true special dividend, which the adjusted close counts that many times."""

    def plant(bars, row, rng):
        fraction = rng.uniform(0.01, 0.1)
        scale(bars, slice(row), [*OHLC, "dividend"], 1 / (1 - fraction))
        scale(bars, slice(row), ["adj_close"], (1 - fraction) ** (times - 1))
        bars.loc[bars.index[row], "dividend"] += bars.close.iloc[row - 1] * fraction

    return plant


def other_company(bars, row, rng):
    scale(bars, slice(row, None), ALL, off(rng, 1.05))
    scale(bars, slice(row, row + 45), list(FIELDS), np.nan)


KINDS = {
    "open": cell(["open"], 1.05),
    "open and range": cell(["open", "high", "low"], 1.2),
    "high": cell(["high"], 1.05),
    "low": cell(["low"], 1.05),
    "close": cell(["close"], 1.05),
    "close and adj_close": cell(["close", "adj_close"], 1.05),
    "adj_close": cell(["adj_close"], 1.01),
    "all but adj_close": cell(OHLC, 1.01),
    "whole bar": cell(ALL, 1.25),
    "several bars": stretch,
    "other units": other_units,
    "zero or less": zero,
    "split in the close": split(OHLC, 1),
    "split missed": split(ALL, 1),
    "split twice": split(ALL, -1),
    "split in adj_close": split(["adj_close"], 1),
    "unlisted split in the close": split(OHLC, 1, listed=False),
    "unlisted split": split(ALL, 1, listed=False),
    "step in adj_close": adjusted_step,
    "dividend missed": dividend(0),
    "dividend twice": dividend(2),
    "other company": other_company,
}


def from_frame(market, bars, folder):
    return Frame(bars.assign(symbol="ACME")).load(["ACME"], START, END)


def from_file(kind):
    def load(market, bars, folder):
        getattr(bars.rename_axis("date"), f"to_{kind}")(folder / f"ACME.{kind}")
        return Files(folder).load(["ACME"], START, END)

    return load


def from_yahoo(market, bars, folder):
    with FakeYahoo(market, date(2024, 11, 1)) as yahoo:
        yahoo.bars["ACME"] = bars[list(FIELDS)].dropna()
        yahoo.splits["ACME"] = {day.date(): ratio for day, ratio in bars.split.items() if ratio != 1}
        yahoo.dividends["ACME"] = {day.date(): paid for day, paid in bars.dividend.items() if paid > 0}
        return Online([Yahoo(folder)], folder).load(["ACME"], START, END)


def from_alpaca(market, bars, folder):
    """Alpaca lists no dividends with its bars, and its splits show as the step of the raw close."""
    later = bars.split[::-1].cumprod()[::-1] / bars.split
    closes = {"split": bars.close, "all": bars.adj_close, "raw": bars.close * later}

    def served(symbols, start, adjustment):
        table = bars[list(FIELDS)].assign(close=closes[adjustment]).dropna().drop(columns="adj_close")
        return {
            "ACME": table.set_axis(list("ohlcv"), axis=1).assign(t=table.index.astype(str)).to_dict("records")
        }, "sip"

    return Online([Alpaca(SimpleNamespace(bars=served))], folder).load(["ACME"], START, END)


SOURCES = {
    "frame": from_frame,
    "csv": from_file("csv"),
    "parquet": from_file("parquet"),
    "yahoo": from_yahoo,
    "alpaca": from_alpaca,
}


def can_show(source, kind):
    return not (source == "alpaca" and kind.startswith("dividend"))


def growth(bars):
    """From buying at each day's open and at its close, to the last close."""
    to_close = bars.adj_close.iloc[-1] / bars.adj_close
    return pd.DataFrame({"open": to_close * bars.close / bars.open, "close": to_close})


def trial(source, kind, seed, folder):
    """`clean` if every return is true, `missing` or `named` if the fault is named, and else `silent`."""
    rng = np.random.default_rng(seed)
    market, truth = clean_bars(seed)
    bars, row = truth.copy(), int(rng.integers(10, len(truth) - 60))
    KINDS[kind](bars, row, rng)
    loaded = SOURCES[source](market, bars, folder)
    found = pd.DataFrame(
        {name: getattr(loaded, name)[:, 0] for name in FIELDS}, pd.DatetimeIndex(loaded.dates)
    )
    errors = (growth(found.reindex(truth.index)) / growth(truth) - 1).abs()
    if (errors < 0.002).all(axis=None):
        return "clean"
    days = truth.index[row].date(), truth.index[row + 45 * (kind == "other company")].date()
    named = [f for f in loaded.faults if f.symbol == "ACME" and any(f.day <= day <= f.last for day in days)]
    if not named:
        return "silent"
    return "missing" if any(fault.outcome == "missing" for fault in named) else "named"
