"""Builds a Trader. Live, dry run, replay and backtest differ only in what it is handed here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from time import sleep

from bot.decision.decider import build_decider
from bot.decision.sources import open_source
from bot.errors import UsageError
from bot.home import REPLAY_ACCOUNT
from bot.ledger import open_ledger
from bot.notify.channels import open_channels
from bot.settings import Settings
from bot.simulation.clock import SimulatedClock, trading_time
from bot.simulation.market import SimulatedMarket, build_simulator
from bot.trading.trader import Trader
from broker.base import Broker
from storage.ledger.database import Ledger
from storage.ledger.lock import hold_lock
from storage.ledger.outbox import Outbox
from storage.market import calendar
from storage.market.market import Progress


@dataclass
class Bot:
    trader: Trader
    ledger: Ledger
    sleep: Callable[[float], None]
    clock: SimulatedClock | None = None  # None when the time is real


def build_alpaca(settings: Settings) -> Broker:
    from broker.alpaca import AlpacaBroker  # the simulator's users never wait for alpaca-py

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
            market = SimulatedMarket(decider.loader, live=True)
            broker = build_simulator(settings, market, lambda: datetime.now(UTC), "simulated", ledger)
        yield Bot(Trader(broker, ledger, decider, settings), ledger, sleep)


@contextmanager
def past_bot(
    settings: Settings, start: date, end: date | None = None, progress: Progress | None = None
) -> Iterator[Bot]:
    """The bot at the trading time of `start`, on the simulator and the real ledger. A replay has an `end`."""
    if settings.broker != "simulated":
        raise UsageError("Only the simulator can trade in the past. Add --set broker=simulated.")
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
        simulator = build_simulator(
            settings, SimulatedMarket(decider.loader, hindsight=bool(end)), clock, REPLAY_ACCOUNT, ledger
        )
        yield Bot(Trader(simulator, ledger, decider, settings), ledger, clock.sleep, clock)


@contextmanager
def trading_ledger(settings: Settings, wait: float = 0.2) -> Iterator[Ledger]:
    """The ledger, with the right to trade on it. Raises LedgerBusy if that takes over `wait` seconds."""
    with (
        open_ledger(settings, dry=settings.dry_run) as ledger,
        hold_lock(settings.home / "trading.lock", wait, ledger.engine),
    ):
        # Before any trading, so that a new channel gets this run's notices.
        Outbox(ledger).enrol([channel.name for channel in open_channels(settings)])
        yield ledger
