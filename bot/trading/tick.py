"""One call of the trader: the broker's time, and the journal's book reconciled with the broker."""

from secrets import token_hex
from typing import Literal

from bot.accounting.book import held_lately
from bot.accounting.reconcile import Mismatch, Reconciliation, check_account
from bot.accounting.valuation import value_closes
from bot.alerts import Alerts
from bot.decision.loader import MarketLoader
from bot.settings import Settings
from bot.trading import schedule
from bot.trading.guards import watch_drawdown
from bot.trading.orders import OrderManager
from bot.trading.planner import Planner
from broker.base import Account, Broker, Clock, Order, Position
from storage.errors import DataUnavailable
from storage.ledger.journal import Journal
from storage.ledger.records import Book, Period, Run
from storage.market.calendar import local_day
from storage.market.market import Market


class AccountChanged(Exception):
    """The keys now lead to another account, which has a record of its own."""


class Tick:
    def __init__(
        self,
        broker: Broker,
        journal: Journal,
        loader: MarketLoader,
        settings: Settings,
        account: str,
        clock: Clock,
    ) -> None:
        self.broker, self.journal, self.loader, self.settings = broker, journal, loader, settings
        self.clock, self.now, self.today = clock, clock.now, local_day(clock.now)
        last, self.session, following = schedule.around(self.now, broker.sessions)
        self.as_of = last.day
        self.book = journal.book(account) or Book(account, broker.account().cash, self.now)
        self.manager = OrderManager(broker, journal, self.book, self.now)
        self.alerts = Alerts(journal, self.now)
        self.planner = Planner(
            broker, loader, settings, self.book, self.as_of, self.session.day, following.day
        )
        self.positions: dict[str, Position] = {}
        self.reconciled = False
        self.data_error: DataUnavailable | None = None  # met while valuing; it stops no sale

    @property
    def may_trade(self) -> bool:
        return self.clock.is_open and self.session.open <= self.now < self.session.close - schedule.CUTOFF

    def may_start(self, early: bool = False) -> bool:
        return self.may_trade and (
            early or self.now >= schedule.trading_starts(self.session, self.settings.trade_time)
        )

    def new_run(
        self, kind: Literal["rebalance", "flatten", "split"], period: Period, targets: dict[str, float]
    ) -> Run:
        return Run(
            token_hex(4), self.book.account, kind, period, self.now, targets, settings=self.settings.public()
        )

    def look(self) -> tuple[Account, list[Order]]:
        """Update the bot's orders. Returns the account as it is after them, and everyone else's orders."""
        foreign, account = self.manager.refresh(), self.broker.account()
        if account.id != self.book.account:
            raise AccountChanged
        return account, foreign

    def synchronise(self, *, accept: bool = False) -> str | None:
        """Settle orders, reconcile, and record any new closes. Returns why trading must halt, if it must."""
        account, foreign = self.look()
        try:
            check_account(account, foreign, self.book)
            if self.manager.live:  # cash and quantities are still moving
                return None
            market = self._market()
            check = Reconciliation(
                self.broker,
                self.book,
                self.manager.just_filled,
                self.alerts,
                market,
                self.as_of,
                bool(self.settings.max_capital),
            )
            check.run(account.cash, foreign, accept=accept)
            self.journal.commit(self.book, *check.notices)
        except Mismatch as mismatch:
            self.journal.commit(*self.alerts.open(f"halt:{mismatch.key}", mismatch.title, mismatch.text))
            return str(mismatch)
        self.positions, self.reconciled = check.positions, True
        for key in self.alerts.keys("halt:"):
            self.journal.commit(*self.alerts.resolve(key, "The halt is over"))
        # On an ex-date, older closes may be on either basis: they wait for that day's own.
        split_today = any(key.split()[1] > self.as_of.isoformat() for key in self.book.splits)
        if market and self._has_closes_to_record() and not split_today:
            self._record_closes(market)
        return None

    def _has_closes_to_record(self) -> bool:
        return bool(self.book.last and self.book.last.day < self.as_of)

    def _market(self) -> Market | None:
        book = self.book
        if book.last and (
            self._has_closes_to_record() or (book.holdings and not self.broker.applies_actions)
        ):
            symbols = {book.renames.get(symbol, symbol) for symbol in held_lately(book)}
            try:
                return self.loader.market(self.as_of, symbols, since=book.last.day)
            except DataUnavailable as error:
                self.data_error = error
        return None

    def _record_closes(self, market: Market) -> None:
        if rows := value_closes(self.book, market, self.as_of, self.broker.applies_actions):
            paused = self.journal.pause() is not None
            self.journal.commit(
                *rows, *watch_drawdown(self.book, rows, self.settings, self.alerts, paused), self.book
            )
