"""A seeded walk through vendors' errors, corporate actions, the user's own trades, downtime and crashes.

The prices are real where the real data is at hand, and half of the stocks are those that jumped most.
WALK_EVENTS sets how many events to make at each broker, and WALK_SEED the first seed. The default suits CI.
"""

import os
import random
from collections import Counter
from datetime import date, timedelta
from functools import cache
from itertools import count

import numpy as np
import pytest

from storage.ledger.records import USER as REMAINDER
from storage.market.files.source import Files
from storage.market.market import FIELDS
from storage.market.online.vendor import ADJUSTED, CLOSE, VOLUME
from storage.market.synthetic import synthetic_market
from strategies.series import forward_fill
from tests.bot.accounting.bookkeeper import CASH, USER, Bookkeeper
from tests.conftest import REFERENCE
from tests.rig import Fuse
from tests.world import OPEN, AlpacaInWorld, SharedInWorld, SimulatorInWorld, Vendor

FIRST, CALM = 60, 16  # the row of the first trade; the last sessions bring nothing new, and all comes out
LONG, SHORT = {"stocks": 60, "sessions": 70}, {"stocks": 24, "sessions": 10}
SETTINGS = {"cash": 1_000_000, "cadence": "weekly", "min_trade": 3_000}
# The chance of each event, for a stock on a day.
SLIPS = {"bad_close": 0.06, "missing_bar": 0.03, "dividend": 0.05}
ACTIONS = {"split": 0.04, "spin_off": 0.015, "withdrawn": 0.01, "halt": 0.004, "merger": 0.003}
AT_ALPACA = {"rename": 0.003, "removal": 0.001}
EX_DATE_MOVE = 0.18  # the largest true move on the day of any of 212 real splits and spin-offs
# While a vendor is late with a split, a close may be IEX's own. That is up to 0.4% off, on up to 5% of the
# money.
TOLERANCE, WITH_IEX = 1e-4, 3e-4
APART = 20  # sessions between two splits of one stock


@cache
def source_of_prices():
    if (REFERENCE / "data").is_dir():
        return Files(REFERENCE / "data").load(None, date(2017, 1, 1), date(2025, 1, 31))
    market, rng = synthetic_market(date(2022, 1, 1), date(2024, 12, 31), 200), np.random.default_rng(0)
    for column in range(len(market.symbols)):
        for row in rng.integers(len(market.days), size=3 * (market.symbols[column] != "SPY")):
            jump = np.exp(rng.normal(0, 0.15))
            for name in FIELDS[:VOLUME]:
                getattr(market, name)[row:, column] *= jump
            market.volume[row, column] *= 8
    return market


def draw_prices(pick, stocks, sessions):
    """The days, and bars for the stocks, for twice as many that are yet to be spun off, and for SPY."""
    market, length = source_of_prices(), FIRST + sessions + CALM + 5
    rows = slice(start := pick.randrange(len(market.days) - length), start + length)
    bars = np.stack([getattr(market, name)[rows] for name in FIELDS], axis=2)
    bars[:, :, ADJUSTED] = bars[:, :, CLOSE]  # the walk makes its own dividends
    bars[:, :, VOLUME] *= 10  # so that no buy is cut
    whole = [c for c in np.flatnonzero((bars > 0).all(axis=(0, 2))) if market.symbols[c] != "SPY"]
    whole.sort(key=lambda column: -np.abs(np.diff(np.log(bars[FIRST:, column, CLOSE]))).max())
    chosen = whole[: stocks // 2] + pick.sample(whole[stocks // 2 :], 3 * stocks - stocks // 2)
    named = {f"S{n:03d}": bars[:, column].copy() for n, column in enumerate(chosen)}
    flat = np.tile([100.0] * 5 + [1e7], (length, 1))
    return market.days[rows], named | {"SHORT": flat, "SPY": bars[:, market.columns["SPY"]].copy()}


class Walk:
    def __init__(self, rig, pick, days, bars, stocks, sessions):
        self.rig, self.pick, self.days, self.events = rig, pick, days, Counter()
        self.alive, self.alpaca = list(bars)[:stocks], getattr(rig, "alpaca", None)
        self.unborn = {symbol: bars.pop(symbol) for symbol in list(bars)[stocks:-2]}
        self.vendor = Vendor(days, bars)
        rig.enter(self.vendor)
        if self.alpaca:
            self.alpaca.sip_history = pick.random() < 0.5
        if stakes := getattr(rig, "stakes", None):
            self.truth = Bookkeeper(stakes | {USER: SETTINGS["cash"] - sum(stakes.values())})
        else:
            self.truth = Bookkeeper({"main": SETTINGS["cash"], USER: 0.0}, main="main")
        # By stock, the last session that is taken: for a slip, and for an action.
        self.slipping, self.acting, self.due = Counter(), Counter(), {}  # `due` on each later morning
        self.ex_dates = set()
        self.unwanted = {name: set(self.alive[n::4]) for n, name in enumerate(self.truth.portfolios)}
        self.booked, self.calm_from = set(), FIRST + sessions
        self.down_until = self.unsettled_until = 0

    def run(self):
        pick, rig, last = self.pick, self.rig, self.calm_from + CALM
        for self.today in range(FIRST, last + 1):
            day, is_calm = self.days[self.today], not FIRST < self.today < self.calm_from
            rig.go_to(f"{day} 08:00")
            for _, happen in sorted(self.due.pop(self.today, []), key=lambda item: item[0]):
                happen()
            for symbol in [] if is_calm else list(self.alive):
                self.disturb(symbol)
            for unwanted in self.unwanted.values():
                unwanted ^= {pick.choice(self.alive)}
            if not is_calm and self.down_until < self.today and pick.random() < 0.08:
                self.down_until = self.today + pick.randint(1, 7)
                self.events["downtime"] += 1
            rig.at(day, "10:00")
            if self.today < self.calm_from or self.today % 5 == 0:
                self.job(is_calm)
            if self.alpaca and not is_calm:
                self.by_hand()
            if self.today == last or (not is_calm and pick.random() < 0.2):
                rig.at(day, "17:00")
                self.job(is_calm)
            self.truth.close(self.closes())
        return self

    def closes(self):
        """A stock that has stopped stays at its last."""
        table = np.column_stack([bars[: self.today + 1, CLOSE] for bars in self.vendor.traded.values()])
        return dict(zip(self.vendor.traded, forward_fill(table)[-1].tolist(), strict=True))

    def price(self, symbol, row, field=CLOSE):
        return self.vendor.traded[symbol][row, field].item()

    def job(self, is_calm):
        rig, pick = self.rig, self.pick
        if self.today <= self.down_until:
            return
        for name in rig.turns():
            wanted = [symbol for symbol in self.alive if symbol not in self.unwanted[name]]
            rig.want(dict.fromkeys(wanted, round(0.85 / len(wanted), 6)))
            if is_calm or pick.random() > 0.2:
                rig.rebalance()
            elif Fuse(pick.randint(1, 40)).run(rig) is None:
                self.events["crash"] += 1
                rig.rebalance()
        if not self.alpaca:
            self.forgive_shorts()
        for owner, symbol, shares, value, key in rig.filled():
            if key not in self.booked:
                self.booked.add(key)
                price = self.price(symbol, self.today, OPEN)  # the simulator may have it on another scale
                self.truth.trade(owner, symbol, np.sign(shares) * value / price, price)

    def forgive_shorts(self):
        """The simulator may have sold more than a reverse split had left, before the vendor showed it."""
        for entry in self.rig.ledger.entries("simulated", self.days[self.today], ["short"]):
            if entry.portfolio != REMAINDER and entry.key not in self.booked:
                self.booked.add(entry.key)
                self.truth.forgive("main", entry.symbol)

    def later(self, sessions, happen, rank=1):
        """On one morning, a dividend is earned before any action."""
        self.due.setdefault(self.today + sessions, []).append((rank, happen))

    def disturb(self, symbol):
        """A vendor's slip may fall on any day of an action."""
        for odds, taken in (
            (ACTIONS | (AT_ALPACA if self.alpaca else {}), self.acting),
            (SLIPS, self.slipping),
        ):
            if taken[symbol] < self.today and self.pick.random() < sum(odds.values()):
                kind = self.pick.choices(list(odds), list(odds.values()))[0]
                if lasts := getattr(self, kind)(symbol):
                    self.events[kind] += 1
                    taken[symbol] = self.today + lasts

    def bad_close(self, symbol, factor=None):
        lasts = self.pick.randint(1, 3)
        self.vendor.misprint(
            symbol, self.today, factor or self.pick.choice([1.15, 0.5, 100]), self.today + lasts
        )
        return lasts

    def missing_bar(self, symbol):
        return self.bad_close(symbol, np.nan)

    def dividend(self, symbol):
        """It is first shown a day early, a day late or rightly. Alpaca pays it late, or not at all."""
        ex, share = self.today + 1, self.pick.uniform(0.003, 0.012)
        if (symbol, ex) in self.ex_dates or not self.price(symbol, ex) * self.price(symbol, self.today) > 0:
            return 0
        wrong = self.today + self.pick.randrange(3)
        self.vendor.show_dividend(symbol, wrong, share, wrong, ex + 2)
        self.vendor.show_dividend(symbol, ex, share, ex + 2)
        per_share, delay = round(share * self.price(symbol, self.today), 8), self.pick.choice([None, 3, 12])

        def go_ex():
            pay = self.truth.dividend(symbol, per_share)
            if not self.alpaca:
                pay()
            elif delay:
                self.alpaca.declare_dividend(symbol, per_share, paid_on=self.days[ex + delay])
                self.later(delay, pay, rank=0)

        self.later(1, go_ex, rank=0)
        return 4

    def act(self, symbol, becomes, announce, tell=None):
        """In two sessions. Alpaca applies it or not, and lists it early or late, or else may `tell` of it."""
        applied, listed = not self.alpaca or self.pick.random() < 0.6, self.pick.choice([0, 2, 3, 8])
        is_told = self.alpaca and applied and tell and self.pick.random() < 0.5

        def happen():
            self.truth.action(symbol, becomes, applied)
            if is_told:
                tell()
            elif self.alpaca and applied:
                for other in becomes.keys() - {symbol, CASH}:
                    self.alpaca.apply_exchange(symbol, 1, other, becomes[other])
                self.alpaca.apply_exchange(symbol, becomes.get(symbol, 0), cash=becomes.get(CASH, 0))
            if symbol not in becomes:
                self.alive.remove(symbol)
                self.alpaca.delist(symbol)

        self.later(2, happen)
        if self.alpaca and not is_told:
            self.later(listed, announce) if listed else announce()
        return APART if symbol in becomes else 999

    def reprice(self, symbol, ratio):
        bars = self.vendor.traded[symbol][self.today + 2 :]
        bars[:, :VOLUME] /= ratio
        bars[:, VOLUME] *= ratio

    def rescale(self, symbol, ratio, may_hide):
        """The vendor's history follows at once or late, and may be divided twice for a day."""
        ex = self.today + 2
        shown = ex + self.pick.choice([0, 0, 1, 3])
        self.vendor.rescale(symbol, ex, ratio, shown)
        if ratio >= 2 and self.pick.random() < 0.3:
            self.vendor.rescale(symbol, ex, ratio, shown, shown + 1)
        if not may_hide or self.pick.random() < 0.6:
            self.vendor.list_split(symbol, ex, ratio, shown)

    def jumps_on_ex_date(self, symbol):
        return abs(self.price(symbol, self.today + 2) / self.price(symbol, self.today + 1) - 1) > EX_DATE_MOVE

    def split(self, symbol):
        if self.jumps_on_ex_date(symbol):
            return 0
        ex, is_dear = self.today + 2, self.price(symbol, self.today) > 40
        ratio = self.pick.choice([2, 3, 10, 1.5, 1.05] if is_dear else [0.125, 0.5, 2])
        self.reprice(symbol, ratio)
        self.rescale(symbol, ratio, may_hide=ratio != 1.05)
        return self.act(
            symbol, {symbol: ratio}, lambda: self.alpaca.announce_split(symbol, self.days[ex], ratio)
        )

    def spin_off(self, symbol):
        """Of one stock or two, perhaps with a reverse split. The vendor shows all that as one split."""
        ex, kept = self.today + 2, self.pick.choice([1, 1, 0.5, 0.25])
        if len(self.unborn) < 2 or self.jumps_on_ex_date(symbol):
            return 0
        shares_of_value = [self.pick.uniform(0.05, 0.3) for _ in range(self.pick.choice([1, 1, 2]))]
        whole, ratio = self.price(symbol, ex), round(kept / (1 - sum(shares_of_value)), 4)
        self.ex_dates.add((symbol, ex))
        self.reprice(symbol, ratio)
        self.rescale(symbol, ratio, may_hide=False)
        if not self.alpaca:
            return self.act(symbol, {symbol: ratio}, None)
        children = {}
        for share in shares_of_value:
            child, bars = self.unborn.popitem()
            children[child] = self.pick.choice([0.2, 0.5, 1])
            bars[:, :VOLUME] *= whole * share / children[child] / bars[ex, CLOSE]
            bars[:ex] = np.nan
            self.vendor.add(child, bars)
            self.acting[child] = ex + APART
            self.later(4, lambda child=child: self.alive.append(child))

        def announce():
            for child, shares in children.items():
                self.alpaca.announce_spin_off(symbol, self.days[ex], child, shares)
            if kept != 1:
                self.alpaca.announce_split(symbol, self.days[ex], kept)

        return self.act(symbol, {symbol: kept} | children, announce)

    def withdrawn(self, symbol):
        """A split that is listed, and never happens."""
        self.vendor.list_split(symbol, self.today + 1, 3.0, self.today + 1, self.today + 3)
        if self.alpaca:
            self.alpaca.announce_split(symbol, self.days[self.today + 1], 3)
            listing = self.alpaca.announcements[-1]
            self.later(3, lambda: self.alpaca.announcements.remove(listing))
        return 3

    def halt(self, symbol):
        """It then trades far lower, on heavy volume."""
        bars, resumes = self.vendor.traded[symbol], self.today + 2 + self.pick.randint(4, 12)
        bars[self.today + 2 : resumes] = np.nan
        bars[resumes:, :VOLUME] *= self.pick.choice([0.9, 0.4, 0.05])
        bars[resumes:, VOLUME] *= 20
        return resumes - self.today + 5

    def merger(self, symbol):
        ex, last = self.today + 2, self.price(symbol, self.today + 1)
        self.vendor.traded[symbol][ex:] = np.nan
        if not self.alpaca:  # nothing lists it: cash at the last close, on the 40th session without a bar
            self.later(2, lambda: self.alive.remove(symbol))
            self.later(41, lambda: self.truth.action(symbol, {CASH: last}, True))
            return 999
        buyers = [name for name in self.alive if self.acting[name] < self.today and name != symbol]
        for_cash = self.today < FIRST + 20 or not self.truth.main  # later, the user has their turn
        buyer = self.pick.choice(buyers) if buyers and (not for_cash or self.pick.random() < 0.5) else None
        cash = (
            0
            if buyer and (not for_cash or self.pick.random() < 0.3)
            else round(last * (0.4 if buyer else 1.1), 2)
        )
        shares = round((1.1 * last - cash) / self.price(buyer, ex), 3) if buyer else 0
        self.acting[buyer] = self.today + 10
        self.unsettled_until = self.today + 18 if cash else self.unsettled_until
        return self.act(
            symbol,
            {CASH: cash} | ({buyer: shares} if buyer else {}),
            lambda: self.alpaca.announce_merger(symbol, self.days[ex], buyer or "", shares, cash),
            tell=None if buyer else lambda: self.alpaca.pay_merger(symbol, cash),
        )

    def removal(self, symbol):
        ex = self.today + 2
        self.vendor.traded[symbol][ex:] = np.nan
        return self.act(symbol, {}, lambda: self.alpaca.announce_removal(symbol, self.days[ex]))

    def rename(self, symbol):
        if not self.unborn:
            return 0
        ex, (new, _) = self.today + 2, self.unborn.popitem()
        self.acting[new], self.slipping[new] = ex + 8, ex + 4
        self.ex_dates.add((symbol, ex))
        self.later(2, lambda: self.vendor.rename(symbol, new, ex))
        self.later(4, lambda: self.alive.append(new))
        return self.act(symbol, {new: 1}, lambda: self.alpaca.announce_rename(symbol, self.days[ex], new))

    def by_hand(self):
        """Whose money is spent is judged on what is known, so the user waits while a merger is in doubt."""
        pick, alpaca, truth = self.pick, self.alpaca, self.truth
        self.rig.go_to(f"{self.days[self.today]} 12:00")
        for _ in range(0 if truth.main and self.today < self.unsettled_until else pick.randint(0, 2)):
            kind, symbol = pick.choice(["purchase", "sale", "short", "transfer"]), pick.choice(self.alive)
            symbol = "SHORT" if kind == "short" else symbol
            price, held = self.price(symbol, self.today, OPEN), float(alpaca.positions.get(symbol, 0))
            if kind == "transfer":
                amount = pick.choice([80_000, -30_000])
                alpaca.deposit(amount)
                truth.held[USER][CASH] += amount
            elif price > 0:
                some = int(pick.choice([10_000, 30_000, 200_000]) / price) or 1
                shares = {"purchase": some, "sale": -int(held * 0.7), "short": -int(held) or -some}[kind]
                if not shares or abs(shares) * price > alpaca.buying_power / 3:
                    continue
                truth.trade(
                    USER, symbol, shares, float(alpaca.trade(symbol, shares).filled_value) / abs(shares)
                )
            self.events[kind] += 1

    def check(self):
        """Returns the largest error of any day in the return, the drawdown or the equity."""
        rig, worst, closes = self.rig, 0, self.closes()
        balances = rig.ledger.balances(rig.ledger.accounts()[-1])
        tolerance = WITH_IEX if self.alpaca and not self.alpaca.sip_history else TOLERANCE
        for owner, truth in self.truth.growth.items():
            rows, peaks = rig.ledger.closes(rig.portfolio_id(owner)), np.maximum.accumulate([1, *truth])[1:]
            ours = np.array(
                [(row.total_growth, row.total_growth / row.peak, float(row.equity)) for row in rows]
            )
            ours[:, 2] /= self.truth.equity[owner]
            gaps = np.abs(ours - np.column_stack([truth, truth / peaks, np.ones(len(truth))]))
            first = int((gaps > tolerance).any(axis=1).argmax())
            assert gaps.max() < tolerance, f"{owner} from {rows[first].day}: {gaps[first]}"
            worst, held = max(worst, gaps.max()), balances[rig.portfolio_id(owner)].shares
            for symbol in {*held, *self.truth.held[owner]} - {CASH}:
                gap = (float(held.get(symbol, 0)) - self.truth.held[owner][symbol]) * closes[symbol]
                assert not abs(gap) > 1, f"{owner} has ${gap:,.2f} too much of {symbol}"
        totals = Counter()
        for owner, balance in balances.items():
            totals.update(balance.shares)
            assert owner == REMAINDER or min([balance.cash, *balance.shares.values()]) >= 0
        assert {symbol: held for symbol, held in totals.items() if held} == rig.positions
        assert sum(balance.cash for balance in balances.values()) == rig.cash
        return worst


def walk(kind, home, seed, stocks, sessions):
    """The events that it made, and its largest difference from the truth."""
    pick = random.Random(seed)
    days, bars = draw_prices(pick, stocks, sessions)
    with kind(home, {}, now=str(days[FIRST] - timedelta(days=1)), **SETTINGS) as rig:
        done = Walk(rig, pick, days, bars, stocks, sessions).run()
        return done.events, done.check()


@pytest.mark.parametrize(
    "kind", [SimulatorInWorld, AlpacaInWorld, pytest.param(SharedInWorld, marks=pytest.mark.slow)]
)
def test_once_all_is_corrected_and_listed_the_record_is_the_truth(kind, tmp_path):
    events, worst = Counter(), 0
    for seed in count(int(os.environ.get("WALK_SEED", 0))):
        print(f"seed {seed}")
        made, gap = walk(
            kind, tmp_path / f"home{seed}", seed, **LONG if "WALK_EVENTS" in os.environ else SHORT
        )
        events, worst = events + made, max(worst, gap)
        if events.total() >= int(os.environ.get("WALK_EVENTS", 1)):
            break
    print(f"{events.total()} events; at worst {worst * 1e4:.3f} bp from the truth: {dict(events)}")
