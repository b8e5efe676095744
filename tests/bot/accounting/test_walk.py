"""A seeded walk through vendors' errors, corporate actions, the user's own trades, downtime and crashes.

WALK_EVENTS sets how many events to make at each broker, and WALK_SEED the first seed. The default suits CI.
"""

import os
import random
from bisect import bisect_left, insort
from collections import Counter
from datetime import date
from itertools import count

import numpy as np
import pytest

from storage.ledger.records import USER as REMAINDER
from storage.ledger.records import Entry
from storage.market import calendar
from storage.market.market import Market, Split
from storage.market.synthetic import InMemory
from strategies.series import forward_fill
from tests.bot.accounting.bookkeeper import USER, Bookkeeper
from tests.rig import AlpacaRig, Fuse, SharedRig, SimulatorRig

DAYS = [day for day, _, _ in calendar.sessions(date(2023, 12, 1), date(2024, 8, 30))]
FIRST, CALM = DAYS.index(date(2024, 3, 1)), 14  # the last sessions bring nothing new, and all comes out
LONG, SHORT = {"stocks": 60, "sessions": 70}, {"stocks": 24, "sessions": 10}
SETTINGS = {"cash": 1_000_000, "cadence": "weekly", "min_trade": 3_000}
ODDS = {"bad_close": 6, "missing_bar": 3, "dividend": 4, "split": 3, "withdrawn": 2, "spin_off": 0.7}
ENDINGS = {"merger": 0.6, "rename": 0.4, "removal": 0.15}


class Vendor:
    """True prices as traded, and the errors and rescalings through which a vendor shows them."""

    def __init__(self, pick, stocks):
        names = [f"S{n:03d}" for n in range(3 * stocks)]
        rng, self.symbols = np.random.default_rng(pick.getrandbits(32)), [*names, "SHORT", "SPY"]
        self.places = {symbol: place for place, symbol in enumerate(self.symbols)}
        moves = rng.normal(0, 0.008, (len(DAYS), len(self.symbols)))
        moves[:, -2] = 0
        self.close = np.round(rng.uniform(50, 300, len(self.symbols)) * np.exp(moves.cumsum(axis=0)), 2)
        self.unborn = {name: self.column(name).copy() for name in names[stocks:]}
        self.close[:, stocks:-2] = np.nan
        self.changes, self.splits = [], []  # (symbol, rows, factor, adj_close alone, first day shown, last)

    def column(self, symbol):
        return self.close[:, self.places[symbol]]

    def show(self, symbol, rows, factor, since, until=999, dividend=False):
        self.changes.append((symbol, rows, factor, dividend, since, until))

    def market(self, today):
        opens, close, adjusted = (self.close[: today + 1].copy() for _ in range(3))
        for symbol, rows, factor, dividend, since, until in self.changes:
            if since <= today < until:
                for table in (
                    (adjusted,) if dividend else (close, adjusted, opens)[: 2 + (rows.start is None)]
                ):
                    table[rows, self.places[symbol]] *= factor
        splits = tuple(split for split, since, until in self.splits if since <= today < until)
        dates, volume = np.array(DAYS[: today + 1], "datetime64[D]"), np.full(close.shape, 1e8)
        return Market(dates, tuple(self.symbols), opens, close, close, close, adjusted, volume, splits)


class KeptEntries:
    """Spares the long walk from reading the same entries from the database at every call."""

    def __init__(self, ledger):
        self.commit_to_ledger, self.all, self.trades = ledger.commit, [], 0
        ledger.commit, ledger.entries = self.commit, self.entries

    def commit(self, *records):
        self.commit_to_ledger(*records)
        for entry in (record for record in records if isinstance(record, Entry)):
            insort(self.all, entry, key=lambda e: (e.day, e.kind != "trade"))
            self.trades += entry.kind == "trade"

    def entries(self, account, since=date.min, kinds=None):
        found = self.all[bisect_left(self.all, since, key=lambda e: e.day) :]
        return [entry for entry in found if kinds is None or entry.kind in kinds]


class Walk:
    def __init__(self, rig, seed, stocks, sessions):
        self.rig, self.pick, self.events = rig, random.Random(seed), Counter()
        self.vendor, self.alpaca = Vendor(self.pick, stocks), getattr(rig, "alpaca", None)
        if stakes := getattr(rig, "stakes", None):
            self.truth = Bookkeeper(stakes | {USER: SETTINGS["cash"] - sum(stakes.values())})
        else:
            self.truth = Bookkeeper({"main": SETTINGS["cash"], USER: 0.0}, main="main")
        self.alive, self.busy, self.due = self.vendor.symbols[:stocks], {}, {}  # `due` on each later morning
        self.unwanted = {name: set(self.alive[n::4]) for n, name in enumerate(self.truth.portfolios)}
        self.booked, self.calm_from = set(), FIRST + sessions
        self.down_until = self.unsettled_until = 0
        self.kept = KeptEntries(rig.ledger)

    def run(self):
        pick, rig, last = self.pick, self.rig, self.calm_from + CALM
        for self.today in range(FIRST, last + 1):
            day, is_calm = DAYS[self.today], not FIRST < self.today < self.calm_from
            rig.go_to(f"{day} 09:00")
            for happen in self.due.pop(self.today, []):
                happen()
            for symbol in [] if is_calm else list(self.alive):
                if self.busy.get(symbol, 0) < self.today and pick.random() < 0.7:
                    self.disturb(symbol)
            for unwanted in self.unwanted.values():
                unwanted ^= {pick.choice(self.alive)}
            closes = self.closes()
            rig.source = InMemory(self.vendor.market(self.today))
            if self.alpaca:
                self.alpaca.set_prices({s: round(closes[s], 4) for s in (*self.alive, "SHORT", "SPY")})
            if not is_calm and self.down_until < self.today and pick.random() < 0.08:
                self.down_until, self.events["downtime"] = (
                    self.today + pick.randint(1, 7),
                    self.events["downtime"] + 1,
                )
            if self.today < self.calm_from or self.today % 5 == 0:
                self.job("10:00", is_calm)
            if self.alpaca and not is_calm:
                self.by_hand(closes)
            self.truth.close(closes)
            if self.today == last or (not is_calm and pick.random() < 0.2):
                self.job("17:00", is_calm)
        return self

    def closes(self):
        """A stock that has gone stays at its last."""
        last = forward_fill(self.vendor.close[: self.today + 1])[-1].tolist()
        return {symbol: close for symbol, close in zip(self.vendor.symbols, last, strict=True) if close > 0}

    def job(self, time, is_calm):
        rig, pick = self.rig, self.pick
        rig.go_to(f"{DAYS[self.today]} {time}")
        if self.today <= self.down_until:
            return
        for name in rig.turns() if isinstance(rig, SharedRig) else ["main"]:
            wanted = [symbol for symbol in self.alive if symbol not in self.unwanted[name]]
            rig.want(dict.fromkeys(wanted, round(0.85 / len(wanted), 6)))
            if is_calm or pick.random() > 0.2:
                rig.rebalance()
            elif Fuse(pick.randint(1, 40)).run(rig) is None:
                self.events["crash"] += 1
                rig.rebalance()
        for owner, symbol, shares, value, key in rig.filled() if self.kept.trades > len(self.booked) else ():
            if key not in self.booked:
                self.booked.add(key)
                self.truth.trade(owner, symbol, shares, value / abs(shares))

    def later(self, sessions, happen):
        self.due.setdefault(self.today + sessions, []).append(happen)

    def disturb(self, symbol):
        odds = ODDS | (ENDINGS if self.alpaca else {"merger": ENDINGS["merger"]})
        kind = self.pick.choices(list(odds), list(odds.values()))[0]
        self.events[kind] += 1
        self.busy[symbol] = self.today + (getattr(self, kind)(symbol) or 0)

    def bad_close(self, symbol, factor=None):
        factor, lasts = factor or self.pick.choice([1.15, 0.5, 100]), self.pick.randint(1, 3)
        self.vendor.show(symbol, slice(self.today, self.today + 1), factor, self.today, self.today + lasts)
        return lasts

    def missing_bar(self, symbol):
        return self.bad_close(symbol, np.nan)

    def dividend(self, symbol):
        """It is first shown a day early, a day late or rightly. Alpaca pays it or not."""
        ex, wrong = self.today + 1, self.today + self.pick.randrange(3)
        self.vendor.show(symbol, slice(None, wrong), 0.99, wrong, ex + 2, dividend=True)
        self.vendor.show(symbol, slice(None, ex), 0.99, ex + 2, dividend=True)
        per_share = 0.01 * self.vendor.column(symbol)[self.today]
        paid = not self.alpaca or self.pick.random() < 0.5
        self.later(1, lambda: self.truth.dividend(symbol, per_share, paid))
        if self.alpaca and paid:
            self.later(
                1, lambda: symbol in self.alpaca.positions and self.alpaca.pay_dividend(symbol, per_share)
            )
        return 4

    def act(self, symbol, announce, kept=0, other=None, shares=0, cash=0, prepare=lambda: None):
        """In two sessions. It is listed early or late, and the broker applies it or not."""
        applied, listed = not self.alpaca or self.pick.random() < 0.6, self.pick.choice([0, 2, 3, 8])

        def happen():
            prepare()
            self.truth.action(symbol, kept, other, shares, cash, applied, self.closes())
            if self.alpaca and applied:
                self.alpaca.apply_exchange(symbol, kept, other, shares, cash)
            if not kept:
                self.alive = [name for name in self.alive if name != symbol]
                self.alpaca.delist(symbol)

        self.later(2, happen)
        if self.alpaca:
            self.later(listed, announce) if listed else announce()
        return 10

    def rescale(self, symbol, ratio, ex):
        """The vendor's history follows at once or late, and may be divided twice for a day."""
        shown = ex + self.pick.choice([0, 0, 1, 3])
        self.vendor.show(symbol, slice(None, ex), 1 / ratio, shown)
        if ratio >= 2 and self.pick.random() < 0.3:
            self.vendor.show(symbol, slice(None, ex), 1 / ratio, shown, shown + 1)
        if ratio < 1.5 or self.pick.random() < 0.6:
            self.vendor.splits.append((Split(symbol, DAYS[ex], ratio), shown, 999))

    def split(self, symbol):
        ex, prices = self.today + 2, self.vendor.column(symbol)
        ratio = self.pick.choice([2, 10, 1.05] if prices[self.today] > 80 else [0.125, 0.5])
        prices[ex:] /= ratio
        self.rescale(symbol, ratio, ex)
        announce = lambda: self.alpaca.announce_split(symbol, DAYS[ex], ratio)  # noqa: E731
        return self.act(symbol, announce, kept=ratio)

    def spin_off(self, symbol):
        """The vendor books it as a split, which is all that the simulator hears of it."""
        ex, prices, child = self.today + 2, self.vendor.column(symbol), next(iter(self.vendor.unborn))
        prices[ex:] /= 1.6
        self.rescale(symbol, 1.6, ex)
        if not self.alpaca:
            return self.act(symbol, None, kept=1.6)
        path = self.vendor.unborn.pop(child)
        self.vendor.column(child)[ex:] = path[ex:] / path[ex] * prices[ex] * 1.2
        self.busy[child] = ex + 8
        announce = lambda: self.alpaca.announce_spin_off(symbol, DAYS[ex], child, 0.5)  # noqa: E731
        return self.act(symbol, announce, 1, child, 0.5, prepare=lambda: self.alive.append(child))

    def withdrawn(self, symbol):
        """A split that is listed, and never happens."""
        self.vendor.splits.append((Split(symbol, DAYS[self.today + 1], 3.0), self.today + 1, self.today + 3))
        if self.alpaca:
            self.alpaca.announce_split(symbol, DAYS[self.today + 1], 3)
            listing = self.alpaca.announcements[-1]
            self.later(3, lambda: self.alpaca.announcements.remove(listing))
        return 3

    def merger(self, symbol):
        ex, prices = self.today + 2, self.vendor.column(symbol)
        last, prices[ex:] = round(float(prices[ex - 1]), 6), np.nan
        if not self.alpaca:  # nothing lists it: cash at the last close, on the tenth session without a bar
            self.alive.remove(symbol)
            self.later(11, lambda: self.truth.action(symbol, 0, None, 0, last, True, {}))
            return 99
        buyers = [name for name in self.alive if self.busy.get(name, 0) < self.today and name != symbol]
        for_cash = self.today < FIRST + 20 or not self.truth.main  # later, the user has their turn
        buyer = self.pick.choice(buyers) if buyers and (not for_cash or self.pick.random() < 0.6) else None
        cash = (
            0
            if buyer and (not for_cash or self.pick.random() < 0.3)
            else round(last * (0.4 if buyer else 1.1), 2)
        )
        shares = round((1.1 * last - cash) / float(self.vendor.column(buyer)[ex]), 3) if buyer else 0
        self.busy[buyer], self.unsettled_until = (
            self.today + 10,
            self.today + 18 if cash else self.unsettled_until,
        )
        announce = lambda: self.alpaca.announce_merger(symbol, DAYS[ex], buyer or "", shares, cash)  # noqa: E731
        return self.act(symbol, announce, 0, buyer, shares, cash) + 99

    def removal(self, symbol):
        self.vendor.column(symbol)[self.today + 2 :] = np.nan
        return (
            self.act(symbol, lambda day=DAYS[self.today + 2]: self.alpaca.announce_removal(symbol, day)) + 99
        )

    def rename(self, symbol):
        """The vendor moves the history to the new ticker."""
        ex, vendor, new = self.today + 2, self.vendor, next(iter(self.vendor.unborn))
        del vendor.unborn[new]

        def move():
            vendor.column(new)[:], vendor.column(symbol)[ex:] = vendor.column(symbol), np.nan
            vendor.changes += [(new, *change[1:]) for change in vendor.changes if change[0] == symbol]
            vendor.splits += [
                (s._replace(symbol=new), *rest) for s, *rest in vendor.splits if s.symbol == symbol
            ]
            self.alive.append(new)

        self.busy[new] = ex + 8
        announce = lambda: self.alpaca.announce_rename(symbol, DAYS[ex], new)  # noqa: E731
        return self.act(symbol, announce, 0, new, 1, prepare=move) + 99

    def by_hand(self, closes):
        """Whose money is spent is judged on what is known, so the user waits while a merger is in doubt."""
        pick, alpaca, truth = self.pick, self.alpaca, self.truth
        self.rig.go_to(f"{DAYS[self.today]} 12:00")
        for _ in range(0 if truth.main and self.today < self.unsettled_until else pick.randint(0, 2)):
            kind, symbol = pick.choice(["purchase", "sale", "short", "transfer"]), pick.choice(self.alive)
            held = float(alpaca.positions.get(symbol, 0))
            if kind == "transfer":
                amount = pick.choice([80_000, -30_000])
                alpaca.deposit(amount)
                truth.cash[USER] += amount
            else:
                symbol = "SHORT" if kind == "short" else symbol
                shares = int(pick.choice([10_000, 30_000, 200_000]) / closes[symbol]) or 1
                if kind != "purchase":
                    shares = (
                        -int(held * 0.7)
                        if kind == "sale"
                        else -int(alpaca.positions.get(symbol, 0)) or -shares
                    )
                if not shares or abs(shares) * closes[symbol] > alpaca.buying_power / 3:
                    continue
                truth.trade(
                    USER, symbol, shares, float(alpaca.trade(symbol, shares).filled_value) / abs(shares)
                )
            self.events[kind] += 1

    def check(self):
        """Returns the largest difference from the truth, in the return or the drawdown, on any day."""
        rig, worst = self.rig, 0
        for owner, truth in self.truth.growth.items():
            rows, peaks = rig.ledger.closes(rig.portfolio_id(owner)), np.maximum.accumulate([1, *truth])[1:]
            ours = np.array([(row.total_growth, row.total_growth / row.peak) for row in rows])
            gaps = np.abs(ours - np.column_stack([truth, truth / peaks])).max(axis=1)
            assert gaps.max() < 1e-4, f"{owner} from {rows[int((gaps > 1e-4).argmax())].day}"
            worst = max(worst, gaps.max())
        for account in rig.ledger.accounts():
            balances, totals = rig.ledger.balances(account), Counter()
            for owner, balance in balances.items():
                totals.update(balance.shares)
                assert owner == REMAINDER or min([balance.cash, *balance.shares.values()]) >= 0
            assert {symbol: held for symbol, held in totals.items() if held} == rig.positions
            assert sum(balance.cash for balance in balances.values()) == rig.cash
        return worst


@pytest.mark.parametrize("kind", [SimulatorRig, AlpacaRig, pytest.param(SharedRig, marks=pytest.mark.slow)])
def test_once_all_is_corrected_and_listed_the_record_is_the_truth(kind, tmp_path):
    events, worst = Counter(), 0
    for seed in count(int(os.environ.get("WALK_SEED", 0))):
        with kind(tmp_path / f"home{seed}", {}, **SETTINGS) as rig:
            print(f"seed {seed}", end="\r")
            walk = Walk(rig, seed, **LONG if "WALK_EVENTS" in os.environ else SHORT).run()
            events, worst = events + walk.events, max(worst, walk.check())
        if events.total() >= int(os.environ.get("WALK_EVENTS", 1)):
            break
    print(f"{events.total()} events; at worst {worst * 1e4:.3f} bp from the truth: {dict(events)}")
