"""A seeded walk through many months of faults, partial fills, crashes and trades by hand.

CHAOS_FAULTS sets how many faults and crashes to inject; the default suits CI.
"""

import os
import random
from collections import Counter, defaultdict
from datetime import date
from decimal import Decimal
from itertools import count

import pytest

from tests.fakes.alpaca import INSTANT, QUICK_FAULTS, Fill
from tests.rig import AlpacaRig, Fuse, SharedRig, overlapping, steady_market, stocks

PRICES = stocks(8)
FILLS = [
    Fill(),
    INSTANT,
    Fill(after=3),
    Fill(after=40, cancel_after=10),
    Fill(fraction="0.4"),
    Fill(fraction="0.7", rest="open", cancel_after=5),
    Fill(fraction=0, rest="rejected"),
    Fill(after=None),
]
MONTHS = 12


class Walk:
    def __init__(self, rig, seed):
        self.rig, self.alpaca, self.random = rig, rig.alpaca, random.Random(seed)
        self.crashes, self.mine = 0, defaultdict(Decimal)
        rig.sleep = lambda seconds: rig.alpaca.advance(seconds if seconds < 2 else 300)
        self.alpaca.set_asset("S003", fractionable=False)

    def month(self, first):
        pick, alpaca = self.random, self.alpaca
        alpaca.set_time(f"{first} 09:00")
        alpaca.next_session(pick.choice(["10:00", "10:00", "15:45"]))
        targets = {}
        for name in self.rig.turns():
            chosen = pick.sample(list(PRICES), pick.randint(2, 6))
            targets[name] = dict.fromkeys(chosen, round(pick.choice([0.6, 1.0]) / len(chosen) - 0.00005, 4))
            self.rig.want(targets[name])
        for symbol in PRICES:
            alpaca.set_fill(pick.choice(FILLS), symbol, times=pick.randint(0, 2))
        alpaca.fail_randomly(0.2, pick.random())
        for _ in range(8):
            if pick.random() < 0.3:
                alpaca.fail(pick.choice(QUICK_FAULTS), "POST", "/v2/orders", lands_after=pick.randint(1, 90))
            fuse = Fuse(pick.randint(1, 150 * len(targets)))
            self.crashes += not all(fuse.run(self.rig) for _ in self.rig.turns())
            alpaca.advance(pick.choice([0, 1, 30, 200]))
            self.by_hand()
            if pick.random() < 0.15:
                alpaca.next_session()
        alpaca.heal()
        for _ in range(5):
            if {self.rig.rebalance().status for _ in self.rig.turns()} == {"not_due"}:
                break
            alpaca.next_session()
        self.check(targets)

    def by_hand(self):
        """The user trades only while the bot has nothing open or in flight, as cash and shares allow."""
        alpaca, pick, account = self.alpaca, self.random, next(iter(self.rig.ledger.accounts()), None)
        if (
            pick.random() > 0.3
            or not alpaca.is_open
            or not account
            or self.rig.ledger.unsettled_orders(account)
        ):
            return
        symbol, shares = pick.choice(list(PRICES)), pick.randint(1, 30)
        if pick.random() < 0.2:
            alpaca.deposit(1000)
        elif alpaca.positions.get(symbol, 0) >= shares:
            alpaca.trade(symbol, -shares)
            self.mine[symbol] = max(self.mine[symbol] - shares, 0)
        elif self.own_cash() >= shares * PRICES[symbol]:
            alpaca.trade(symbol, shares)
            self.mine[symbol] += shares

    def own_cash(self):
        """Declared portfolios keep their cash, so the user would borrow to spend it."""
        if not isinstance(self.rig, SharedRig):
            return self.alpaca.cash
        spent = sum(o.filled_value for o in self.alpaca.orders if o.manual and o.side == "buy")
        return 10_000 - spent

    def check(self, targets):
        alpaca, ledger, book = self.alpaca, self.rig.ledger, self.rig.book
        assert alpaca.lowest_cash >= 0, "margin"
        assert alpaca.lowest_quantity >= 0 and not alpaca.oversells, "a short"
        assert not alpaca.open_orders and not ledger.alerts() and not overlapping(self.rig)

        assert book.cash == alpaca.cash
        owners = ledger.balances(book.account).values()
        assert sum((Counter(owner.shares) for owner in owners), Counter()) == alpaca.positions
        sent = [order for order in alpaca.orders if not order.manual]
        known = ledger.find_orders([order.client_id for order in sent])
        assert {o.client_id: o.filled_quantity for o in sent} == {
            k: o.filled_quantity for k, o in known.items()
        }
        assert sum(fill.quantity for p in ledger.portfolios() for fill in ledger.fills(p.id)) == sum(
            o.filled_quantity for o in sent
        )

        # A duplicate is a second order for a stock before the first has ended, or one beyond the target.
        ended = {}
        for order in sent:
            assert ended.get(order.symbol, order.submitted_at) <= order.submitted_at, order.client_id
            ended[order.symbol] = order.ended_at
        for name in self.rig.turns():
            key, balance = self.rig.portfolio_id(name), self.rig.balance
            run = ledger.last_run(key, "rebalance")
            assert run.targets == targets[name] and not ledger.unfinished_runs(key) and balance.cash >= 0
            # Prices are steady, so no trade or deposit is a return.
            assert all(abs(row.growth - 1) < 1e-4 for row in ledger.closes(key))
            for symbol, held in balance.shares.items():
                most = Decimal(run.targets.get(symbol, 0) * 1.1) * run.capital + PRICES[symbol]
                assert 0 < held * PRICES[symbol] <= most
        assert all(alpaca.positions.get(s, 0) >= quantity for s, quantity in self.mine.items()), "the user's"


@pytest.mark.parametrize("kind", [AlpacaRig, pytest.param(SharedRig, marks=pytest.mark.slow)])
def test_no_duplicate_no_short_no_margin_and_the_ledger_equals_the_broker(kind, tmp_path):
    market = steady_market({**PRICES, "SPY": 500})
    faults = crashes = orders = months = 0
    wanted = int(os.environ.get("CHAOS_FAULTS", 200))
    for seed in count():
        with kind(tmp_path / f"home{seed}", PRICES, now="2024-01-02 08:00", market=market) as rig:
            walk = Walk(rig, seed)
            for month in range(1, MONTHS + 1):
                walk.month(date(2024, month, 1))
                months += 1
                if faults + rig.alpaca.faults_injected + crashes + walk.crashes >= wanted:
                    break
            faults, crashes = faults + rig.alpaca.faults_injected, crashes + walk.crashes
            orders += len(rig.alpaca.orders)
        if faults + crashes >= wanted:
            break
    print(f"{faults} faults and {crashes} crashes over {months} months and {orders} orders")
