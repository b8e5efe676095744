"""One call of the trader: the broker's time, and a portfolio's books brought up to it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from secrets import token_hex
from typing import Any

from msgspec.structs import replace

from bot.accounting import news
from bot.accounting.account import activities_since, first_open_day, reconcile_account, renames_in
from bot.accounting.actions import read_actions
from bot.accounting.books import Books
from bot.accounting.evidence import Days, Evidence, gather_evidence
from bot.accounting.halts import Halt, check_account
from bot.accounting.prices import Prices
from bot.accounting.reconcile import Statement
from bot.accounting.valuer import NO_LAG, OpenCloses, VendorScale, open_closes, owed_since, value_portfolio
from bot.alerts import Alerts
from bot.decision.loader import MarketLoader
from bot.home import REPLAY_ACCOUNT, account_kind
from bot.settings import Settings
from bot.trading import schedule
from bot.trading.guards import watch_drawdown
from bot.trading.orders import OrderManager
from broker.base import ZERO, Account, Broker, Clock, Order, Position
from storage.errors import DataUnavailable
from storage.ledger.journal import Journal
from storage.ledger.records import (
    MAIN,
    AccountState,
    Balance,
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
    vendor_scale: VendorScale = field(default_factory=VendorScale)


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
            account, self.today, self.now, long_ago, []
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
        self._has_waiting_closes = False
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

    def synchronise(self, *, accept: bool = False, lag: timedelta = NO_LAG) -> str | None:
        """Settle orders, reconcile, and value the closes. Returns why trading must halt, if it must."""
        account, foreign = self.look()
        start = first_open_day(self.state)
        start = min(start, self.state.opened) if self.portfolio.restate else start
        try:
            check_account(account, foreign, self.books)
            if self.manager.live:  # cash and quantities are still moving
                return None
            self.positions = self.broker.positions()
            activities = self.broker.activities(activities_since(self.state, start))
            statement = Statement(
                self.now, account.cash, self.positions, foreign, activities, self.manager.just_filled
            )
            closes = open_closes(self.books, self.portfolio, self.state.opened, self.as_of)
            entries, self.state, found = reconcile_account(
                self.books,
                self.state,
                statement,
                self._evidence(statement, min(start, closes.since) if closes else start),
                self.broker.can,
                start=start,
                main=None if self.shares_account else self.portfolio.id,
                takes_all=not self.settings.max_capital,
                accept=accept,
            )
        except Halt as halt:
            self.journal.commit(*self.alerts.open(f"halt:{halt.key}", halt.title, halt.text))
            return str(halt)
        self.actions = found.actions
        self.books.add(entries)
        self.loader.follow(renames_in(self.actions))
        notices = news.account_notices(self.books, entries, found, start, self._alerts_of, self.portfolio.id)
        for key in self.alerts.keys("halt:"):
            notices += self.alerts.resolve(key, "The halt is over")
        self.commit(self.state, *notices, *self._valued(closes, found.prices, lag), *self._carried_pause())
        self.reconciled = True
        return None

    def _evidence(self, statement: Statement, since: date) -> Evidence | None:
        if self.broker.can.apply_actions:
            return None
        days = Days(
            self.as_of, self.session.day if self.session.open <= self.now else self.as_of, self.session.day
        )
        debts = (owed_since(self.books, owner, since, self.actions) for owner in list(self.books.balances))
        owed = {entry.symbol for entries in debts for entry in entries if entry.symbol}
        return gather_evidence(self.broker, self.market, self.books, statement, owed, since, days)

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
        """For a reader of the portfolio's closes, if some have been left to wait."""
        if self._has_waiting_closes:
            closes = open_closes(self.books, self.portfolio, self.state.opened, self.as_of)
            self.commit(*self._valued(closes, None, NO_LAG))

    def _valued(self, closes: OpenCloses | None, prices: Prices | None, lag: timedelta) -> list[Record]:
        """The closes that are new or have changed, the portfolio with its last prices, and their notices."""
        portfolio, held, records = self.portfolio, self.balance.shares, list[Record]()
        if closes and self.broker.can.apply_actions:
            scale = self.context.vendor_scale
            if closes := scale.narrow(closes, self.books, self.market, self.as_of, lag):
                prices = scale.prices(
                    self.broker, self.market, self.books, closes.since, self.as_of, self.actions
                )
            self._has_waiting_closes = bool(lag and not closes)
        if closes and prices:
            mix, pays = self.settings.benchmark_mix, self.broker.can.pay_dividends
            portfolio, valued = value_portfolio(self.books, portfolio, closes, prices, self.as_of, mix, pays)
            records += news.misfit_notices(prices.misfits, valued is not None, self.alerts)
            if valued:
                portfolio, alarms = watch_drawdown(
                    portfolio, valued.rows, self.journal, self.settings, self.alerts
                )
                changed = [row for row in valued.rows if row not in closes.stored]
                records += [*changed, *news.restatement_notice(closes.stored, changed, self.alerts), *alarms]
                records += news.price_notices(valued, held, self.alerts)
        records += news.thaw_notices(held, self.alerts)
        quoted = {s: float(price) for s in held if s in self.positions and (price := self.positions[s].price)}
        return [
            *records,
            replace(portfolio, prices={s: p for s, p in portfolio.prices.items() if s in held} | quoted),
        ]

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
