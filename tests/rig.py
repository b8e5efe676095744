"""A bot on a small market of steady prices, following a weights file, against either broker."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
from msgspec import structs

from bot.decision.decider import build_decider
from bot.ledger import open_ledger
from bot.reports.status import read_status
from bot.settings import load_settings
from bot.simulation.clock import SimulatedClock
from bot.simulation.market import SimulatedMarket
from bot.simulation.preview import preview
from bot.trading.trader import Trader
from bot.wiring.turns import in_order
from broker.base import floor_shares
from broker.simulated.account import load_account
from broker.simulated.broker import SimulatedBroker
from broker.simulated.settlement import Terms
from storage.ledger.database import DryLedger
from storage.ledger.records import EVERY, USER, Balance, Resume
from storage.market import calendar
from storage.market.market import Market, Split
from storage.market.synthetic import InMemory
from tests.fakes.alpaca import FakeAlpaca, Fill

PRICES = {"AAPL": 200, "MSFT": 400, "KO": 50, "TSLA": 250, "SPY": 500}


def steady_market(prices=PRICES, start=date(2023, 12, 1), end=date(2025, 3, 31)):
    dates = np.array([day for day, _, _ in calendar.sessions(start, end)], dtype="datetime64[D]")
    table = np.tile(np.array(list(prices.values()), dtype=float), (len(dates), 1))
    return Market(dates, tuple(prices), *(table.copy() for _ in range(5)), np.full(table.shape, 1e7))


def scale_prices(market, symbol, factor, since="1990-01-01", until="2100-01-01", fields=None):
    rows = (market.dates >= np.datetime64(since)) & (market.dates < np.datetime64(until))
    for name in fields or ("open", "high", "low", "close", "adj_close"):
        getattr(market, name)[rows, market.columns[symbol]] *= factor


def serve_closes(alpaca, market):
    """Makes the market's closes those that the loopback Alpaca traded at."""
    for symbol, closes in zip(market.symbols, market.close.T.tolist(), strict=True):
        alpaca.set_closes(symbol, market.days, closes)


def stocks(count):
    return {f"S{i:03d}": 20 + 7 * i for i in range(count)}


def moment(text):
    when = datetime.fromisoformat(text if " " in text else f"{text} 10:00")
    return when.replace(tzinfo=calendar.NEW_YORK)


class Rig(ExitStack):
    """Every call builds a new trader from the ledger, as a new process would."""

    name = "main"

    def __init__(self, home, prices=PRICES, now="2024-03-01", cash=100_000, market=None, **settings):
        super().__init__()
        self.home, self.market = home, market or steady_market({"SPY": 500, **prices})
        self.weights = home.parent / f"{home.name}-weights.csv"
        basics = {"strategy": "weights", "weights": self.weights, "cash_buffer": 0, "cost_bps": 0}
        self.settings = load_settings({"home": home, "starting_cash": cash, **basics, **settings})
        self.ledger = self.enter_context(open_ledger(self.settings))
        self.source = InMemory(self.market)
        self.start(prices, now, cash)

    def want(self, weights):
        self.weights.write_text("symbol,weight\n" + "".join(f"{s},{w}\n" for s, w in weights.items()))

    def move(self, symbol, factor, since="1990-01-01", until="2100-01-01"):
        """A real change of price, unlike one that only the vendor shows. NaN stands for no trading."""
        scale_prices(self.market, symbol, factor, since, until)

    def change(self, **settings):
        self.settings = self.settings.replace(**settings)

    def trader(self, ledger=None):
        decider, ledger = build_decider(self.settings, self.source), ledger or self.ledger
        return Trader(self.broker(decider, ledger), ledger, decider, self.settings, self.name)

    def turns(self):
        """Makes each portfolio in turn the one that the rig acts for."""
        yield self.name

    def rebalance(self, weights=None, on=None, force=False):
        if weights is not None:
            self.want(weights)
        if on:
            self.go_to(on)
        return self.trader().finish(self.sleep, force=force)

    def dry_run(self, weights, force=False):
        self.want(weights)
        return preview(self.trader(DryLedger(self.ledger.engine)), force=force)

    @property
    def book(self):
        """The sums of the entries: the portfolio's shares, the user's, and all the cash."""
        account = self.ledger.accounts()[-1]
        balances = defaultdict(Balance, self.ledger.balances(account))
        cash = sum(balance.cash for balance in balances.values())
        return SimpleNamespace(
            account=account, holdings=balances[account].shares, others=balances[USER].shares, cash=cash
        )

    @property
    def closes(self):
        return self.ledger.closes(self.ledger.accounts()[-1])

    @property
    def balance(self):
        """That of the portfolio that the rig acts for."""
        return self.ledger.balances(self.ledger.accounts()[-1])[self.portfolio_id(self.name)]

    def portfolio_id(self, name):
        return next(portfolio.id for portfolio in self.ledger.portfolios() if portfolio.name == name)

    def filled(self):
        """The bot's orders that the broker has filled: portfolio, symbol, shares, dollars and client id."""
        orders = [order for order in self.brokers_orders() if order.filled_quantity]
        known = self.ledger.find_orders([order.client_id for order in orders])
        names = {portfolio.id: portfolio.name for portfolio in self.ledger.portfolios()}
        for order in orders:
            shares = float(order.filled_quantity) * (1 if order.side == "buy" else -1)
            yield (
                names[known[order.client_id].portfolio],
                order.symbol,
                shares,
                float(order.filled_value),
                order.client_id,
            )

    def resume(self):
        self.ledger.commit(Resume(EVERY))

    @property
    def status(self):
        return read_status(self.ledger)

    @property
    def alerts(self):
        return set(self.ledger.alerts())

    def titles(self, kind):
        return [notice.title for notice in self.ledger.notices() if notice.kind == kind]

    def orders(self, outcome):
        return self.ledger.orders(outcome.run.id)


class AlpacaRig(Rig):
    def start(self, prices, now, cash):
        self.alpaca = self.enter_context(FakeAlpaca(now, cash, {"SPY": 500, **prices}))
        self.sleep, self.go_to, self.set_fill = (
            self.alpaca.advance,
            self.alpaca.set_time,
            self.alpaca.set_fill,
        )
        serve_closes(self.alpaca, self.market)
        self.options, self._open = {}, None
        self.callback(lambda: self._open and self._open.close())

    def broker(self, decider=None, ledger=None):
        if self._open:
            self._open.close()
        self._open = self.alpaca.broker(**self.options)
        return self._open

    def move(self, symbol, factor, since="1990-01-01", until="2100-01-01"):
        super().move(symbol, factor, since, until)
        self.alpaca.scale_closes(symbol, factor, since, until)

    def set_price(self, symbol, price):
        self.alpaca.set_prices({symbol: price})

    def brokers_orders(self):
        return [order for order in self.alpaca.orders if not order.manual]

    positions = property(lambda self: dict(self.alpaca.positions))
    cash = property(lambda self: self.alpaca.cash)
    lowest_cash = property(lambda self: self.alpaca.lowest_cash)


class SharedRig(AlpacaRig):
    """Three portfolios in one account, with 20%, 30% and 40% of its cash. Each follows a file of its own."""

    names = ("a", "b", "c")

    def start(self, prices, now, cash):
        super().start(prices, now, cash)
        self.stakes = {name: cash * tenths // 10 for tenths, name in enumerate(self.names, 2)}
        self.act_for("a")

    def act_for(self, name):
        self.name, self.weights = name, self.home.parent / f"{self.home.name}-{name}.csv"
        self.change(portfolios="portfolios.toml", weights=self.weights, starting_cash=self.stakes[name])

    def turns(self):
        for name in in_order(dict.fromkeys(self.names, self.settings), self.ledger):
            self.act_for(name)
            yield name


class SlowSimulator(SimulatedBroker):
    """The simulator, with fills that are late or partial as the rig says."""

    def _work(self, order, request, price):
        fill = self.rig.fill_for(order)
        if self._now() < order.submitted_at + timedelta(seconds=fill.after):
            return order
        if fill.fraction == 1:
            order = super()._work(order, request, price)
        else:
            quantity = (request.quantity or request.notional / price) * Decimal(fill.fraction)
            order = structs.replace(self._fill(order, floor_shares(quantity), price), status="canceled")
        self.rig.lowest_cash = min(self.rig.lowest_cash, self._state.cash)
        return order


class SimulatorRig(Rig):
    def start(self, prices, now, cash):
        self.clock, self.lowest_cash = SimulatedClock(moment(now)), cash
        self.sleep = self.clock.sleep
        self._fills, self._once, self._chosen = {}, {}, {}

    def broker(self, decider=None, ledger=None):
        loader, settings = (decider or build_decider(self.settings, self.source)).loader, self.settings
        market, terms = SimulatedMarket(loader, settings), Terms(settings.cost_bps)
        simulator = SlowSimulator(
            market, self.clock, cash=settings.starting_cash, terms=terms, store=ledger or self.ledger
        )
        simulator.rig = self
        return simulator

    def go_to(self, when):
        self.clock.now = moment(when)

    def set_fill(self, fill, symbol=None, times=None):
        (self._once if times else self._fills)[symbol] = fill

    def fill_for(self, order):
        if order.id not in self._chosen:
            standing = self._fills.get(order.symbol) or self._fills.get(None) or Fill()
            self._chosen[order.id] = self._once.pop(order.symbol, standing)
        return self._chosen[order.id]

    def set_price(self, symbol, price):
        row = self.market.rows_through(self.clock.now.date()) - 1
        self.market.open[row, self.market.columns[symbol]] = price

    def brokers_orders(self):
        return load_account(self.ledger, "simulated")[1]

    positions = property(lambda self: {s: p.quantity for s, p in self.broker().positions().items()})
    cash = property(lambda self: self.broker().account().cash)


class Crash(BaseException):
    """The process dies: nothing may catch it."""


class Fuse:
    """Counts the moments before and after each call, and blows at one of them."""

    def __init__(self, blow_at=None):
        self.blow_at, self.count = blow_at, 0

    def tick(self):
        self.count += 1
        if self.count == self.blow_at:
            raise Crash

    def wrap(self, target, *names):
        fuse = self

        class Wrapped:
            def __getattr__(self, name):
                found = getattr(target, name)
                if not callable(found) or (names and name not in names):
                    return found

                def call(*args, **kwargs):
                    fuse.tick()
                    result = found(*args, **kwargs)
                    fuse.tick()
                    return result

                return call

        return Wrapped()

    def run(self, rig):
        """A rebalance that may die at any journal commit or broker call. Returns None if it did."""
        trader = rig.trader()
        trader.broker, trader.journal = self.wrap(trader.broker), self.wrap(trader.journal, "commit")
        try:
            return trader.finish(rig.sleep)
        except Crash:
            return None


def rescale_history(rig, day, ratio, symbol="AAPL"):
    """What a vendor does on a split's ex-date."""
    scale_prices(rig.market, symbol, 1 / ratio)
    rig.source = InMemory(replace(rig.market, splits=(Split(symbol, date.fromisoformat(day), float(ratio)),)))


def overlapping(rig):
    """The orders that went out while another portfolio had one open at Alpaca."""
    orders = rig.brokers_orders()
    owner = {
        key: known.portfolio for key, known in rig.ledger.find_orders([o.client_id for o in orders]).items()
    }
    return [
        later.client_id
        for place, later in enumerate(orders)
        if any(
            owner[o.client_id] != owner[later.client_id] and o.ended_at > later.submitted_at
            for o in orders[:place]
        )
    ]
