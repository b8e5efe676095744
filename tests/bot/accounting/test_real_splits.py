"""Holds real stocks through their splits and spin-offs, as a vendor and a broker showed them day by day.

REAL_SPLITS sets how many of the 212 are drawn. The default suits CI.
"""

import os
import random
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pytest

from storage.market.adjust import simple_ratio
from storage.market.online.vendor import VOLUME
from tests.real_prices import adjusted_bars, adjusted_dividends, pay_real_dividends, real_actions, real_vendor
from tests.world import OPEN, AlpacaInWorld, SimulatorInWorld

BEFORE, AFTER = 4, 6  # sessions
CHILD = "CHILD"
TOLERANCE = 0.001
# Here the data contradicts itself, so arithmetic on it is no answer.
FAULTY = {
    "DHR 2016-07-05": "the spin-off is counted twice, as a split and as a dividend",
    "EXPE 2011-12-21": "the spin-off is a dividend for each old share, on prices for each new one",
}


class Draw(NamedTuple):
    is_applied: bool
    is_listed: bool
    is_running: bool
    has_sip: bool
    lag: int  # sessions until the vendor rescales


def terms(ratio):
    """What a share became: shares of its own, and what was spun off, as a number of those at their price.

    The data has no prices of the new stocks. So each is given the value that the vendor's odd ratio implies,
    and then moves as its parent does.
    """
    if simple_ratio(ratio, 1e-5):
        return ratio, 0
    kept = min(1, 1 / np.ceil(1 / ratio))
    return kept, ratio - kept


def hold_through(kind, home, folder, split, draw):
    """The bot's return with dividends, and that of plain arithmetic."""
    symbol, ex_date = split.symbol, split.date.date()
    vendor = real_vendor(folder, [symbol], ex_date, ex_date + timedelta(days=9), draw.lag)
    ex, (kept, spun_off) = vendor.days.index(ex_date), terms(split.split)
    days = vendor.days[ex - BEFORE : ex + AFTER + 1]
    # The band is so wide that a new month trades nothing.
    with kind(home, {}, now=str(days[0]), band=0.49) as rig:
        rig.enter(vendor)
        if alpaca := getattr(rig, "alpaca", None):
            alpaca.sip_history = draw.has_sip
            if spun_off:
                bars = vendor.traded[symbol].copy()
                bars[:, :VOLUME] *= spun_off
                bars[:ex] = np.nan
                vendor.add(CHILD, bars)
            if draw.is_listed and spun_off:
                alpaca.announce_spin_off(symbol, ex_date, CHILD, 1)
            if draw.is_listed and kept != 1:
                alpaca.announce_split(symbol, ex_date, round(kept, 9))
        rig.want({symbol: 0.5})
        for day in days:
            if alpaca:
                pay_real_dividends(folder, rig, day)
            if alpaca and day == ex_date and draw.is_applied:
                alpaca.apply_exchange(symbol, round(kept, 9), CHILD, int(spun_off > 0))
            for time in ("10:00", "17:00"):
                rig.at(day, time)
                if draw.is_running or day in (days[0], days[-1]):
                    rig.rebalance()
        return rig.closes[-1].total_growth - 1, arithmetic(folder, symbol, days, rig)


def arithmetic(folder, symbol, days, rig):
    """The dollars of each fill, at the split-adjusted open of its day, and the dividends in between."""
    bars, paid = adjusted_bars(folder, symbol, days), adjusted_dividends(folder, symbol)
    cash, shares = 100_000.0, 0.0
    for day, bar in bars.iterrows():
        cash += shares * paid.get(day.date(), 0)
        for order in rig.brokers_orders():
            if order.filled_quantity and order.submitted_at.date() == day.date():
                dollars = float(order.filled_value) * (1 if order.side == "buy" else -1)
                cash, shares = cash - dollars, shares + dollars / bar.iloc[OPEN]
    assert shares > 0
    return (cash + shares * bars["close"].iloc[-1]) / 100_000 - 1


@pytest.mark.parametrize("kind", [SimulatorInWorld, AlpacaInWorld])
def test_the_return_is_that_of_plain_arithmetic(kind, real_data, tmp_path):
    actions, pick = real_actions(real_data), random.Random(0)
    splits, errors = list(actions[actions["split"] != 1].itertuples()), {}
    pick.shuffle(splits)
    for split in splits[: int(os.environ.get("REAL_SPLITS", 6))]:
        draw = Draw(*(pick.random() < 0.5 for _ in range(4)), pick.choice([0, 0, 1, 2]))
        name = f"{split.symbol} {split.date.date()}"
        ours, plain = hold_through(kind, tmp_path / name, real_data, split, draw)
        errors[name] = abs(ours - plain)
        if not errors[name] < TOLERANCE:
            print(f"{name}: {ours:+.2%} for {plain:+.2%}. {FAULTY.get(name, draw)}")
    worst = max((error, name) for name, error in errors.items() if name not in FAULTY)
    print(f"{len(errors)} were held. The largest error on sound data is {worst[0]:.4%}, for {worst[1]}.")
    assert all(error < TOLERANCE for name, error in errors.items() if name not in FAULTY)
