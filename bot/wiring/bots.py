"""A trader for each portfolio, on its broker and the ledger, holding the trading lock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from time import sleep
from typing import TYPE_CHECKING

from bot.decision.decider import Decider
from bot.errors import UsageError
from bot.home import REPLAY_ACCOUNT, SIMULATED_ACCOUNT, account_kind
from bot.ledger import open_ledger
from bot.notify.channels import open_channels
from bot.settings import PORTFOLIOS_FILE, Settings
from bot.simulation.clock import SimulatedClock, trading_time
from bot.simulation.market import build_simulator
from bot.trading.tick import unused
from bot.trading.trader import NoStrategy, Trader
from storage.ledger.database import DryLedger, Ledger
from storage.ledger.lock import hold_lock
from storage.ledger.outbox import Outbox
from storage.ledger.records import MAIN, Portfolio
from storage.market import calendar
from storage.market.calendar import utc_now

if TYPE_CHECKING:
    from broker.alpaca import AlpacaBroker
    from broker.alpaca.replies import Replies

# What a portfolio needs to be valued and sold, when no settings speak for it any more.
RECORDED = ("data", "benchmark", "cost_bps", "annual_drag", "cash_yield", "ignore_actions", "portfolios")


@dataclass
class Bot:
    trader: Trader
    ledger: Ledger
    sleep: Callable[[float], None]
    clock: SimulatedClock | None = None  # None when the time is real


def build_alpaca(settings: Settings, replies: Replies | None = None) -> AlpacaBroker:
    from broker.alpaca import AlpacaBroker  # the simulator's users never wait for alpaca-py

    assert settings.alpaca_keys
    urls = settings.apca_api_base_url, settings.apca_api_data_url
    return AlpacaBroker(*settings.alpaca_keys, *urls, read_only=settings.dry_run, replies=replies)


def build_bot(
    settings: Settings,
    decider: Decider | NoStrategy,
    ledger: Ledger,
    start: date | None = None,
    name: str = MAIN,
    formerly: str = "",
) -> Bot:
    """The bot in the present or, on the simulator, at the trading time of `start`."""
    if settings.dry_run:
        ledger = DryLedger(ledger.engine)
    if settings.broker == "alpaca":
        return Bot(Trader(build_alpaca(settings), ledger, decider, settings, name, formerly), ledger, sleep)
    account = _simulated_account(ledger, REPLAY_ACCOUNT if start else SIMULATED_ACCOUNT, name, formerly)
    clock = _past_clock(settings, ledger, account, start) if start else None
    broker = build_simulator(settings, decider.loader, clock or utc_now, account, ledger, live=not clock)
    return Bot(
        Trader(broker, ledger, decider, settings, name, formerly),
        ledger,
        clock.sleep if clock else sleep,
        clock,
    )


def _simulated_account(ledger: Ledger, kind: str, name: str, formerly: str) -> str:
    accounts = {p.name: p.account for p in ledger.portfolios() if account_kind(p.account) == kind}
    new = unused(kind if name == MAIN else f"{kind}:{name}", accounts.values())
    return accounts.get(name) or accounts.get(formerly) or new


def _past_clock(settings: Settings, ledger: Ledger, account: str, start: date) -> SimulatedClock:
    clock = SimulatedClock(trading_time(start, settings))
    if any(p.started for p in ledger.portfolios(account)) and (state := ledger.account_state(account)):
        if (reached := calendar.local_day(state.checked_at)) > start:
            raise UsageError(
                f"{settings.home} holds a record up to a later date, {reached}. "
                "Choose that date or one after it, or set KELLYBOT_HOME to another folder."
            )
        clock.now = max(clock.now, state.checked_at)
    return clock


def refuse_alpaca_in_the_past(settings: Settings) -> None:
    if settings.broker != "simulated":
        raise UsageError("Only the simulator can trade in the past. Add --set broker=simulated.")


def recorded_settings(home: Settings, ledger: Ledger, portfolio: Portfolio) -> Settings:
    """For a portfolio that is not declared: the home's settings, with its own broker and data."""
    last = ledger.last_run(portfolio.id, "rebalance")
    own = {name: last.settings[name] for name in RECORDED if name in last.settings} if last else {}
    broker = "alpaca" if account_kind(portfolio.account) == "alpaca" else "simulated"
    if home.portfolios or portfolio.name != MAIN:
        own["portfolios"] = home.portfolios or own.get("portfolios") or PORTFOLIOS_FILE
    return home.replace(**own, broker=broker, monthly_deposit=0, drawdown_halt=None)


@contextmanager
def trading_ledger(settings: Settings, wait: float = 0.2, *, past: bool = False) -> Iterator[Ledger]:
    """The ledger, with the right to trade on it. Raises LedgerBusy if that takes over `wait` seconds."""
    with open_ledger(settings) as ledger, hold_lock(settings.home / "trading.lock", wait, ledger.engine):
        if past and any(p.started and account_kind(p.account) != REPLAY_ACCOUNT for p in ledger.portfolios()):
            raise UsageError(
                f"{settings.home} holds a live record, which a run in the past must not join. "
                "Set KELLYBOT_HOME to another folder."
            )
        # Before any trading, so that a new channel gets this run's notices.
        Outbox(ledger).enrol([channel.name for channel in open_channels(settings)])
        yield ledger
