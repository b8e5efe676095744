"""Seeded mixes of splits, trades by hand, deposits and downtime. Prices are steady, so the return is zero."""

import random
from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from storage.market import calendar
from storage.market.market import Split
from storage.market.synthetic import InMemory
from tests.rig import scale_prices

SYMBOLS = ["AAPL", "MSFT", "KO"]


@pytest.mark.parametrize("seed", range(40, 48))
def test_the_return_stays_zero_and_the_users_shares_stay_theirs(on_alpaca, seed):
    rig, pick, splits = on_alpaca(), random.Random(seed), []
    alpaca, mine = rig.alpaca, dict.fromkeys(SYMBOLS, Decimal(0))
    rig.rebalance(dict.fromkeys(SYMBOLS, 0.25))
    days = [day for day, _, _ in calendar.sessions(date(2024, 3, 4), date(2024, 5, 10))]
    ex_dates = dict(zip(pick.sample(days[1:-3], 3), SYMBOLS, strict=True))
    ratios = {symbol: pick.choice([2, 10, 0.5]) for symbol in SYMBOLS}
    for day, symbol in ex_dates.items():
        if pick.random() < 0.5:
            alpaca.announce_split(symbol, day, ratios[symbol])

    for day in days:
        rig.go_to(f"{day} 09:00")
        if symbol := ex_dates.get(day):
            applied = pick.random() < 0.5
            alpaca.apply_split(symbol, ratios[symbol], adjust_quantity=applied)
            mine[symbol] *= Decimal(ratios[symbol] if applied else 1)
            scale_prices(rig.market, symbol, 1 / ratios[symbol])
            splits.append(Split(symbol, day, float(ratios[symbol])))
            rig.source = InMemory(replace(rig.market, splits=tuple(splits)))
        if pick.random() < 0.4:
            rig.rebalance({s: pick.choice([0, 0.1, 0.3]) for s in SYMBOLS}, on=f"{day} 10:00")
        rig.go_to(f"{day} 12:00")
        symbol, shares, draw = pick.choice(SYMBOLS), pick.randint(1, 5), pick.random()
        if draw < 0.1:
            alpaca.deposit(5000)
        elif draw < 0.2 and alpaca.cash > shares * alpaca.prices[symbol]:
            alpaca.trade(symbol, shares)
            mine[symbol] += shares
        elif draw < 0.3 and alpaca.positions.get(symbol, 0) >= shares:
            alpaca.trade(symbol, -shares)
            mine[symbol] = max(mine[symbol] - shares, 0)
        if pick.random() < 0.4 or day == days[-1]:
            rig.rebalance(on=f"{day} 17:00")

    growth = [row.growth for row in rig.ledger.equity(rig.book.account)]
    assert growth == pytest.approx([1.0] * (len(days) + 1), abs=1e-4)
    assert rig.book.others == pytest.approx({symbol: held for symbol, held in mine.items() if held})
    assert alpaca.lowest_cash >= 0 and not alpaca.oversells
