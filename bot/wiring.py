"""Builds a Trader. Live, dry run, replay and backtest differ only in what it is handed here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from time import sleep
from typing import TYPE_CHECKING, Any

from bot.errors import UsageError
from bot.home import REPLAY_ACCOUNT, trading_ledger
from bot.settings import Settings
from bot.sources import data_path, open_source
from bot.trading import schedule
from bot.trading.decide import Decider
from bot.trading.feed import Feed
from bot.trading.parts import load_parts
from bot.trading.tape import MarketTape
from bot.trading.trader import Trader
from broker.base import Broker
from broker.simulated import SimulatedBroker
from broker.twin_state import Drag, Store
from storage.market import calendar
from storage.market.market import BENCHMARK, Progress, Source

if TYPE_CHECKING:
    from storage.ledger.database import Ledger

HINDSIGHT = timedelta(days=45)  # loaded past a run's end, to tell a gap in the bars from a delisting


@dataclass
class SimulatedClock:
    now: datetime

    def __call__(self) -> datetime:
        return self.now

    def sleep(self, seconds: float) -> None:
        self.now += timedelta(seconds=seconds)


@dataclass
class Bot:
    trader: Trader
    ledger: "Ledger"
    sleep: Callable[[float], None]
    clock: SimulatedClock | None = None  # None when the time is real


def build_decider(
    settings: Settings,
    source: Source | None = None,
    dates: tuple[date, date] | None = None,
    memo: dict[Any, Any] | None = None,
) -> Decider:
    """With `dates`, loads the data for a run over them at once, and refuses dates that it does not cover."""
    parts, source = load_parts(settings), source or open_source(settings)
    if not dates:
        return Decider(parts, Feed(source, parts, settings.regime_window), settings)
    start, end = dates
    last = min(end, calendar.last_day()) + HINDSIGHT
    if not data_path(settings):
        last = min(last, calendar.last_completed(datetime.now(UTC)))
    if start > end:
        raise UsageError(f"The start, {start}, is after the end, {end}.")
    if start < calendar.FIRST_DAY + timedelta(days=31) or start > min(last, calendar.last_day() - HINDSIGHT):
        raise UsageError(
            f"{start} is out of range: dates run from February 1990 to the last completed session."
        )
    feed = Feed(source, parts, settings.regime_window, (start - schedule.REACH, last))
    _check_range(feed, start, end, settings.dry_run and start == end)
    return Decider(parts, feed, settings, memo)


def build_twin(
    settings: Settings,
    tape: MarketTape,
    now: Callable[[], datetime],
    account: str,
    store: Store | None = None,
) -> SimulatedBroker:
    return SimulatedBroker(
        tape,
        now,
        cash=settings.starting_cash,
        cost_bps=settings.cost_bps,
        drag=Drag(settings.annual_drag, settings.max_capital),
        account_id=account,
        store=store,
    )


def build_alpaca(settings: Settings) -> Broker:
    from broker.alpaca import AlpacaBroker

    assert settings.alpaca_keys
    urls = settings.apca_api_base_url, settings.apca_api_data_url
    return AlpacaBroker(*settings.alpaca_keys, *urls, read_only=settings.dry_run)


@contextmanager
def live_bot(settings: Settings, progress: Progress | None = None, *, wait: float = 0.2) -> Iterator[Bot]:
    """The bot in the present, holding the trading lock."""
    decider = build_decider(settings, open_source(settings, progress))
    with trading_ledger(settings, wait) as ledger:
        if settings.broker == "alpaca":
            broker = build_alpaca(settings)
        else:
            tape = MarketTape(decider.feed, live=True)
            broker = build_twin(settings, tape, lambda: datetime.now(UTC), "simulated", ledger)
        yield Bot(Trader(broker, ledger, decider, settings), ledger, sleep)


@contextmanager
def past_bot(
    settings: Settings, start: date, end: date | None = None, progress: Progress | None = None
) -> Iterator[Bot]:
    """The bot at the trading time of `start`, on the twin and the real ledger. With `end`, for a replay."""
    if settings.broker != "simulated":
        raise UsageError("Only the simulated broker can trade in the past. Add --set broker=simulated.")
    decider = build_decider(settings, open_source(settings, progress), (start, end or start))
    with trading_ledger(settings) as ledger:
        books = {book.account: book for book in map(ledger.book, ledger.accounts()) if book and book.last}
        if books.keys() - {REPLAY_ACCOUNT}:
            raise UsageError(
                f"{settings.home} holds a live record, which a run in the past must not join. "
                "Set KELLYBOT_HOME to another folder."
            )
        clock = SimulatedClock(trading_time(start, settings))
        if book := books.get(REPLAY_ACCOUNT):
            if (reached := calendar.local_day(book.checked_at)) > start:
                raise UsageError(
                    f"{settings.home} holds a record up to a later date, {reached}. "
                    "Choose that date or one after it, or set KELLYBOT_HOME to another folder."
                )
            clock.now = max(clock.now, book.checked_at)
        twin = build_twin(
            settings, MarketTape(decider.feed, hindsight=bool(end)), clock, REPLAY_ACCOUNT, ledger
        )
        yield Bot(Trader(twin, ledger, decider, settings), ledger, clock.sleep, clock)


def trading_time(day: date, settings: Settings) -> datetime:
    sessions = MarketTape.sessions(day, day)
    if sessions:
        return schedule.trading_starts(sessions[0], settings.trade_time)
    return datetime.combine(day, settings.trade_time, calendar.NEW_YORK)


def _check_range(feed: Feed, start: date, end: date, dry_run: bool) -> None:
    market = feed.market(start)
    # A dry run can plan on the last close alone.
    needed = calendar.sessions(start - schedule.REACH, end - timedelta(days=dry_run))
    if not (market.days and needed and market.days[0] < start and market.days[-1] >= needed[-1][0]):
        days = feed.source.load(
            [BENCHMARK], calendar.FIRST_DAY, calendar.last_completed(datetime.now(UTC))
        ).days
        covered = f"runs from {days[0]} to {days[-1]}" if days else f"has no bars for {BENCHMARK}"
        wanted = f"{start} to {end}" if start < end else start
        raise UsageError(
            f"{wanted} is out of range: the data {covered}, and a decision needs the close before it."
        )
    if BENCHMARK not in market.columns:
        raise UsageError(f"The data has no prices for {BENCHMARK}, which the regime and the benchmark need.")
