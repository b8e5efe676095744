"""Builds a Trader. Live, dry run, replay and backtest differ only in what it is handed here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from time import sleep

from bot.decision.allocations import load_allocations
from bot.decision.decider import Decider, build_decider
from bot.decision.loader import MarketLoader
from bot.decision.sources import open_source
from bot.errors import UsageError
from bot.home import REPLAY_ACCOUNT, SIMULATED_ACCOUNT
from bot.ledger import open_ledger
from bot.notify.channels import open_channels
from bot.settings import Settings
from bot.simulation.clock import SimulatedClock, trading_time
from bot.simulation.market import build_simulator
from bot.trading.trader import NoStrategy, Trader
from broker.base import Broker
from storage.errors import DataError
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
def live_bot(
    settings: Settings, progress: Progress | None = None, *, wait: float = 0.2, deciding: bool = True
) -> Iterator[Bot]:
    """The bot in the present, holding the trading lock. Unless it is `deciding`, it loads no strategy."""
    decider = _decider(settings, progress, None, deciding)
    with trading_ledger(settings, wait) as ledger:
        if settings.broker == "alpaca":
            broker = build_alpaca(settings)
        else:
            broker = build_simulator(settings, decider.loader, utc_now, SIMULATED_ACCOUNT, ledger, live=True)
        yield Bot(Trader(broker, ledger, decider, settings), ledger, sleep)


@contextmanager
def past_bot(
    settings: Settings,
    start: date,
    end: date | None = None,
    progress: Progress | None = None,
    *,
    deciding: bool = True,
) -> Iterator[Bot]:
    """The bot at the trading time of `start`, on the simulator and the real ledger. A replay has an `end`."""
    if settings.broker != "simulated":
        raise UsageError("Only the simulator can trade in the past. Add --set broker=simulated.")
    decider = _decider(settings, progress, (start, end or start), deciding)
    with trading_ledger(settings) as ledger:
        started = {portfolio.account for portfolio in ledger.portfolios() if portfolio.started}
        if started - {REPLAY_ACCOUNT}:
            raise UsageError(
                f"{settings.home} holds a live record, which a run in the past must not join. "
                "Set KELLYBOT_HOME to another folder."
            )
        clock = SimulatedClock(trading_time(start, settings))
        if started and (state := ledger.account_state(REPLAY_ACCOUNT)):
            if (reached := calendar.local_day(state.checked_at)) > start:
                raise UsageError(
                    f"{settings.home} holds a record up to a later date, {reached}. "
                    "Choose that date or one after it, or set KELLYBOT_HOME to another folder."
                )
            clock.now = max(clock.now, state.checked_at)
        simulator = build_simulator(settings, decider.loader, clock, REPLAY_ACCOUNT, ledger)
        yield Bot(Trader(simulator, ledger, decider, settings), ledger, clock.sleep, clock)


def _decider(
    settings: Settings, progress: Progress | None, dates: tuple[date, date] | None, deciding: bool
) -> Decider | NoStrategy:
    """A strategy that has traded, and whose file has since gone, stops only the next rebalance."""
    source, error = open_source(settings, progress), None
    try:
        if deciding:
            return build_decider(settings, source, dates)
    except (UsageError, DataError):
        if not (error := lost_strategy(settings)):
            raise
    loader = MarketLoader(source, (), settings, dates and (dates[0] - calendar.LONGEST_CLOSURE, dates[1]))
    if dates and not loader.market(dates[0]).rows_through(dates[0]):
        raise UsageError(f"{dates[0]} is out of range: the data has no prices by then.")
    return NoStrategy(loader, error)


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


def utc_now() -> datetime:
    return datetime.now(UTC)


def lost_strategy(settings: Settings) -> Exception | None:
    """Why the strategy of the last rebalance no longer loads. None if it does, or another is set."""
    try:
        load_allocations(settings)
    except (UsageError, DataError) as error:
        with open_ledger(settings) as ledger:
            last, named = ledger.last_run(ledger.account() or "", "rebalance"), settings.public()
        is_same = last and all(last.settings.get(k) == named[k] for k in ("strategy", "weights", "universe"))
        # A plug-in's setting that has changed since may itself be the fault.
        extra = (settings.model_extra or {}).items()
        if last and is_same and all(str(last.settings.get(k)).lower() == str(v).lower() for k, v in extra):
            return error
    return None
