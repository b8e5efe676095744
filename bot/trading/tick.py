"""One call of the trader: the broker's time, and a portfolio's books brought up to it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from secrets import token_hex
from typing import Any, cast

from msgspec.structs import replace

from bot.accounting import news
from bot.accounting.account import first_open_day, payments_since, reconcile_account, renames_in
from bot.accounting.basis import Anchor, misscaled
from bot.accounting.books import OPEN_SESSIONS, Books
from bot.accounting.evidence import read_actions
from bot.accounting.halts import Halt, check_account
from bot.accounting.reconcile import Statement
from bot.accounting.valuation import Prices, value_closes
from bot.alerts import Alerts
from bot.decision.loader import MarketLoader
from bot.home import REPLAY_ACCOUNT, account_kind
from bot.settings import Settings
from bot.trading import schedule
from bot.trading.guards import watch_drawdown
from bot.trading.orders import OrderManager
from broker.base import ZERO, Account, Broker, Clock, Order, Position, Simulator
from storage.errors import DataUnavailable
from storage.ledger.journal import Journal
from storage.ledger.records import (
    MAIN,
    AccountState,
    Balance,
    Equity,
    Pause,
    Period,
    Portfolio,
    Record,
    Resume,
    Run,
    RunKind,
)
from storage.market.calendar import local_day
from storage.market.market import Market

DAY, NO_LAG = timedelta(days=1), timedelta(0)


def unused(wanted: str, taken: Collection[str]) -> str:
    """An id for a new portfolio or account. One that was renamed may still have the id of this name."""
    return unused(f"{wanted}:+", taken) if wanted in taken else wanted


def portfolio_id(account: str, name: str, taken: Collection[str]) -> str:
    """The id of a new portfolio in an account that portfolios share."""
    return unused(account if name == MAIN else f"{account}:{name}", taken)


class AccountChanged(Exception):
    """The keys now lead to another account, which has a record of its own."""


@dataclass
class Context:
    """What a portfolio trades with. Live, replay and backtest differ only in what is put here."""

    broker: Broker
    journal: Journal
    loader: MarketLoader
    settings: Settings
    name: str = MAIN
    formerly: str = ""  # the name whose record it takes over
    is_wanted: Callable[[], bool] = lambda: True  # False once it has been taken out of the portfolios file
    lag: timedelta = NO_LAG  # how long new closes may wait to be valued, while nothing reads them
    valued_on: Market | None = None  # the data that the open closes were last valued with
    misscaled: Mapping[str, Anchor] = field(default_factory=dict)  # in that data


class Tick:
    def __init__(self, context: Context, account: str, clock: Clock) -> None:
        self.context, self.broker, self.journal = context, context.broker, context.journal
        self.loader, self.settings = context.loader, context.settings
        self.clock, self.now, self.today = clock, clock.now, local_day(clock.now)
        last, self.session, following = schedule.around(self.now, self.broker.sessions)
        self.as_of, self.next_day = last.day, following.day
        # A new account's whole past is looked at, to see whether another bot has traded it.
        long_ago = self.now.replace(year=2000, month=1, day=1)
        self.state = self.journal.account_state(account) or AccountState(
            account, self.today, self.now, long_ago, {}, []
        )
        self.actions = read_actions(self.state.actions)
        self.loader.follow(renames_in(self.actions))
        # A declared portfolio has only the cash that it was given, where others may trade too.
        self.shares_account = bool(self.settings.portfolios) and self.broker.can.serve_others
        self.portfolio = self._find_portfolio(account)
        self.books = Books(self.journal, account)
        self.alerts = Alerts(self.journal, self.now, self.portfolio.id)
        self.manager = OrderManager(self.broker, self.books, self.portfolio.id, self.now)
        self.positions: dict[str, Position] = {}
        self.reconciled = False
        self.data_error: DataUnavailable | None = None  # met while valuing; it stops no sale

    def _find_portfolio(self, account: str) -> Portfolio:
        name, known = self.context.name, {found.name: found for found in self.journal.portfolios(account)}
        if name in known:
            return known[name]
        if self.context.formerly in known:
            return replace(known[self.context.formerly], name=name)
        taken = [found.id for found in known.values()]
        return Portfolio(portfolio_id(account, name if self.shares_account else MAIN, taken), name, account)

    @property
    def balance(self) -> Balance:
        return self.books.balances[self.portfolio.id]

    @property
    def pause(self) -> Pause | None:
        return self.journal.pause(self.portfolio.id)

    @property
    def may_trade(self) -> bool:
        return self.clock.is_open and self.session.open <= self.now < self.session.close - schedule.CUTOFF

    def may_start(self, early: bool = False) -> bool:
        return self.may_trade and (
            early or self.now >= schedule.trading_starts(self.session, self.settings.trade_time)
        )

    def commit(self, *records: Record) -> None:
        for record in records:
            if isinstance(record, Portfolio) and record.id == self.portfolio.id:
                self.portfolio = record
        self.books.commit(*records)

    def price(self, symbol: str) -> Decimal:
        """What the broker takes a share to be worth now, or zero."""
        position = self.positions.get(symbol)
        return (position and position.price) or self.broker.prices([symbol]).get(symbol, ZERO)

    def new_run(
        self, kind: RunKind, targets: dict[str, float], period: Period | None = None, **rest: Any
    ) -> Run:
        period = period or Period(self.today, self.today)
        rest["settings"] = rest.get("settings") or self.settings.public()
        return Run(token_hex(4), self.state.id, self.portfolio.id, kind, period, self.now, targets, **rest)

    def look(self) -> tuple[Account, list[Order]]:
        """Update the bot's orders. Returns the account as it is after them, and everyone else's orders."""
        foreign = self.manager.refresh(self.state.watch_from, first_open_day(self.state))
        account = self.broker.account()
        if account.id != self.state.id:
            raise AccountChanged
        if self.manager.live:
            self.manager.give_up(self._ended_by(), self.alerts)
        return account, foreign

    def synchronise(self, *, accept: bool = False) -> str | None:
        """Settle orders, reconcile, and value the closes. Returns why trading must halt, if it must."""
        account, foreign = self.look()
        try:
            check_account(account, foreign, self.books)
            if self.manager.live:  # cash and quantities are still moving
                return None
            self.positions = self.broker.positions()
            activities = self.broker.activities(payments_since(self.state))
            statement = Statement(
                self.now, account.cash, self.positions, foreign, activities, self.manager.just_filled
            )
            found = reconcile_account(
                self.books,
                self.state,
                self.broker,
                statement,
                self.market,
                as_of=self.as_of,
                next_session=self.session.day,
                main=None if self.shares_account else self.portfolio.id,
                takes_all=not self.settings.max_capital,
                accept=accept,
            )
        except Halt as halt:
            self.journal.commit(*self.alerts.open(f"halt:{halt.key}", halt.title, halt.text))
            return str(halt)
        start, self.state, self.actions = first_open_day(self.state), found.state, found.actions
        self.books.add(found.entries)
        self.loader.follow(renames_in(self.actions))
        notices = news.account_notices(
            self.books, found.entries, self.actions, start, self._alerts_of, self.portfolio.id
        )
        for key in self.alerts.keys(""):
            kind, _, subject = key.partition(":")
            if kind == "halt":
                notices += self.alerts.resolve(key, "The halt is over")
            elif kind == "frozen" and subject not in self.balance.shares:
                notices += self.alerts.resolve(key)
        self.commit(self.state, *notices, *self._value(self.context.lag), *self._carried_pause())
        self.reconciled = True
        return None

    def _carried_pause(self) -> list[Record]:
        """A pause is meant for a portfolio's name, so it moves to the record of a new or reset account.

        Only the drawdown halt of a replay stays behind, since that was no live loss.
        """
        records: list[Record] = []
        for other in self.journal.portfolios() if self.journal.pause() else ():
            if other.account == self.state.id or other.name not in (self.context.name, self.context.formerly):
                continue
            pause = self.journal.pause(other.id)
            is_own = pause and pause.portfolio == other.id
            if pause and is_own and not (pause.by_guard and account_kind(other.account) == REPLAY_ACCOUNT):
                records += [Resume(other.id), replace(pause, portfolio=self.portfolio.id)]
                records += self._alerts_of(other.id).resolve("guard")
        return records

    def value_waiting_closes(self) -> None:
        """For a reader of the portfolio's closes, if they are allowed to lag."""
        if self.context.lag:
            self.commit(*self._value(NO_LAG))

    def _value(self, lag: timedelta) -> list[Record]:
        """The new closes, those that have changed, and what follows from them."""
        portfolio, held, old = self.portfolio, self.balance.shares, self._open_closes(lag)
        records: list[Record] = []
        if old is not None:
            base, stored = old
            since = base.day + DAY if base else portfolio.started
            assert since
            entries = [e for e in self.books.entries(since) if e.portfolio == portfolio.id]
            symbols = {*held, *(entry.symbol for entry in entries if entry.symbol)}
            anchored = [min(self.state.anchors[symbol]) for symbol in symbols & self.state.anchors.keys()]
            market = self.market(symbols, min([since, *anchored]))
            valued = market and value_closes(
                portfolio,
                self.balance,
                entries,
                base,
                Prices(market, self._anchors(market), self.actions),
                self.as_of,
                self.settings.benchmark_mix,
                self.broker.can.pay_dividends,
            )
            self.context.valued_on = market
            if valued and (not stored or valued.rows[-1].day >= stored[-1].day):
                changed = [row for row in valued.rows if row not in stored]
                is_new = (
                    not stored or valued.rows[-1].day > stored[-1].day or valued.closes != portfolio.closes
                )
                prices = portfolio.prices | valued.closes if is_new else portfolio.prices
                portfolio = replace(portfolio, prices=prices, closes=valued.closes, weights=valued.weights)
                portfolio, alarms = watch_drawdown(
                    portfolio, valued.rows, self.journal, self.settings, self.alerts
                )
                records = [*changed, *news.restatement_notice(stored, changed, self.alerts), *alarms]
        quoted = {s: float(price) for s in held if s in self.positions and (price := self.positions[s].price)}
        return [
            *records,
            replace(portfolio, prices={s: p for s, p in portfolio.prices.items() if s in held} | quoted),
        ]

    def _anchors(self, market: Market) -> Mapping[str, Anchor]:
        """A simulator follows the vendor's scale, so its anchors matter only while the vendor errs."""
        if not self.broker.can.apply_actions:
            return self.state.anchors
        if market is not self.context.valued_on:
            self.context.misscaled = misscaled(market, cast(Simulator, self.broker).anchors(), self.actions)
        return self.context.misscaled

    def _open_closes(self, lag: timedelta) -> tuple[Equity | None, list[Equity]] | None:
        """The last close that stands, and those after it that must be valued again. None if all are done."""
        if not self.portfolio.started or self.portfolio.started > self.as_of:
            return None
        stored = self.journal.closes(self.portfolio.id, OPEN_SESSIONS + 1)
        first = max(self.state.opened, stored[1].day if len(stored) > OPEN_SESSIONS else date.min)
        # While the data is the same, only entries that are dated back can change a close.
        if stored and self.broker.can.apply_actions and self.context.valued_on is self.market((), self.as_of):
            first = max(first, min([stored[-1].day + DAY, *(entry.day for entry in self.books.added)]))
            if first > self.as_of or first > max(stored[-1].day, self.as_of - lag):
                return None
        standing = [row for row in stored if row.day < first]
        return standing[-1] if standing else None, stored[len(standing) :]

    def market(self, symbols: Collection[str], since: date) -> Market | None:
        try:
            return None if self.data_error else self.loader.market(self.as_of, symbols, since=since)
        except DataUnavailable as error:
            self.data_error = error
            return None

    def _alerts_of(self, portfolio: str) -> Alerts:
        return Alerts(self.journal, self.now, portfolio)

    def _ended_by(self) -> datetime:
        """Day orders sent before this are dead. A broker gets a few minutes after the close to say so."""
        return schedule.around(self.now - schedule.CUTOFF, self.broker.sessions)[0].close
