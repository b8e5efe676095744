"""Checks everything that a rebalance and the daemon depend on. Each failure comes with its remedy."""

import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from secrets import token_hex
from threading import Event
from typing import NamedTuple

from bot.decision.decider import build_decider
from bot.decision.sources import open_source
from bot.environment import ENV_LIMIT_MB
from bot.errors import FAULT_REMEDY, USER_ERRORS, UsageError, describe
from bot.formats import money
from bot.home import account_kind
from bot.ledger import open_ledger
from bot.logs import redact
from bot.notify.channels import Channel, NotDelivered, open_channels, request
from bot.notify.messages import Message
from bot.portfolios import Roster
from bot.service.state import State
from bot.service.web import Server, ask_health, dashboard_url
from bot.settings import Settings
from bot.simulation.market import SimulatedMarket
from bot.trading import schedule
from bot.trading.life import refuse_uncovered
from bot.wiring.turns import refuse_lost_file
from broker.base import BrokerError, BrokerFault, OrderRequest
from storage.atomic import replacing
from storage.errors import DataFault
from storage.ledger.backup import LEDGER_FILE, verify
from storage.ledger.engine import location
from storage.ledger.records import USER
from storage.market import calendar
from storage.market.market import BENCHMARK, last_closes
from storage.text import read_text

LEAST_SPACE = 200 * 10**6  # bytes
BID = Decimal("0.95")  # of the price: too low to fill, and too near for Alpaca to refuse as a slip
CANCEL_WAIT = 20  # seconds
REMEDIES = {
    "settings": "Run: chmod 600 .env",
    "home": "Free some space, or set KELLYBOT_HOME to a folder that you can write to.",
    "ledger": "Check KELLYBOT_DATABASE_URL and its server. For a damaged file, run `kellybot restore`.",
    "broker": "Check the network, and the APCA_ settings against the paper account's page at Alpaca.",
    "data": "Run `kellybot data check`, and check KELLYBOT_DATA, KELLYBOT_STRATEGY and KELLYBOT_UNIVERSE.",
    "portfolio": "Check its table in the portfolios file, and the files that the table names.",
    "dashboard": "Stop what uses the port, or change KELLYBOT_HTTP_PORT or KELLYBOT_HTTP_HOST.",
    "slack": "Check the network, and that KELLYBOT_SLACK_WEBHOOK_URL is a webhook that still exists.",
    "heartbeat": "Check the network and KELLYBOT_HEARTBEAT_URL.",
    "replies": "Give --save-replies a file in a folder that you can write to.",
    "order": "Look at the account's orders at Alpaca, and cancel any whose id starts with doctor-.",
}
APPRISE_REMEDY = "Check this URL's host, port and password in KELLYBOT_NOTIFY_URLS."


class Finding(NamedTuple):
    name: str
    ok: bool
    detail: str
    remedy: str | None = None


def examine(roster: Roster, *, notify: bool, order: bool, replies: Path | None = None) -> Iterator[Finding]:
    """With a path for `replies`, what Alpaca answered is saved there."""
    settings = roster.settings
    doctor, channels = Doctor(roster), open_channels(settings)
    checks: dict[str, Callable[[], str]] = {
        "settings": doctor.env_file,
        "home": doctor.home,
        "ledger": doctor.ledger,
        "broker": doctor.broker,
        **{f"broker {name}": read for name, read in (doctor.alpaca.reads() if doctor.alpaca else {}).items()},
        **{
            f"portfolio {name}" if roster.declared else "data": partial(doctor.data, name)
            for name in roster.portfolios
        },
        "dashboard": doctor.dashboard,
    }
    checks |= {channel.name: partial(_channel, channel, notify) for channel in channels}
    if not channels:
        checks["notices"] = lambda: "None is set up, so alerts show only in `status` and the dashboard."
    if settings.heartbeat_url and notify:
        checks["heartbeat"] = partial(_heartbeat, settings.heartbeat_url.get_secret_value())
    if order:
        checks["order"] = doctor.order
    if replies:
        checks["replies"] = partial(doctor.save_replies, replies)
    is_cut_off = False
    for name, check in checks.items():
        subject = name.split()[0]
        if is_cut_off and subject == "broker":  # wrong keys, or an outage, would fail each read alike
            continue
        try:
            yield Finding(name, True, redact(check()))
        except (*USER_ERRORS, NotDelivered) as error:
            is_cut_off = is_cut_off or (name == "broker" and not isinstance(error, BrokerFault))
            remedy = FAULT_REMEDY if isinstance(error, BrokerFault | DataFault) else REMEDIES.get(subject)
            yield Finding(name, False, redact(describe(error)), remedy or APPRISE_REMEDY)


class Doctor:
    """Each check returns what it found, or raises."""

    def __init__(self, roster: Roster) -> None:
        self.roster, self.settings, self.now = roster, roster.settings, datetime.now(UTC)
        self._unclaimed: Decimal | None = None  # Alpaca's cash that no portfolio has or is about to take
        self.alpaca = None
        if any(settings.broker == "alpaca" for settings in roster.portfolios.values()):
            from bot.service.alpaca_reads import AlpacaReads  # the simulator's users never wait for alpaca-py

            self.alpaca = AlpacaReads(self.settings)

    def env_file(self) -> str:
        file = Path(".env")
        if file.is_file() and file.stat().st_mode & 0o007:
            text = read_text(file, ENV_LIMIT_MB)
            if any(secret in text for secret in self.settings.secrets()):
                raise UsageError(".env holds secrets, and any user of this machine can read it.")
        if self.roster.declared:
            return f"Valid. {self.settings.portfolios} declares {', '.join(self.roster.declared)}."
        return f"Valid. The strategy is {self.settings.strategy}{', as a dry run' * self.settings.dry_run}."

    def home(self) -> str:
        home = self.settings.home
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryFile(dir=home):
            free = shutil.disk_usage(home).free
        if free < LEAST_SPACE:
            raise UsageError(f"{home} has only {free / 1e6:.0f} MB free.")
        return f"{home} is writable, with {free / 1e9:.1f} GB free."

    def ledger(self) -> str:
        with open_ledger(self.settings) as ledger:
            if not self.settings.database_url:
                verify(self.settings.home / LEDGER_FILE)
            refuse_lost_file(self.roster, ledger)
            paused = " Trading is paused." if ledger.pause() else ""
            return f"{location(ledger.engine)} is sound. Active alerts: {len(ledger.alerts())}.{paused}"

    def broker(self) -> str:
        if not self.alpaca:
            return "Simulated: it needs no keys."
        self.now, account = self.alpaca.now, self.alpaca.broker.account()
        if account.blocked:
            raise BrokerError("Alpaca has blocked the account from trading.")
        with open_ledger(self.settings) as ledger:
            owned = (balance.cash for owner, balance in ledger.balances(account.id).items() if owner != USER)
            self._unclaimed = account.cash - sum(owned)
        return f"Alpaca accepts the keys. The paper account has {money(account.cash)} in cash."

    def save_replies(self, path: Path) -> str:
        assert self.alpaca
        replies = self.alpaca.replies.anonymous(self.settings.secrets())
        with replacing(path) as file:
            file.write(json.dumps(replies, indent=1).encode())
        return (
            f"{path} has Alpaca's replies to {len(replies)} requests, without ids or keys. "
            "It still shows the account's cash, holdings and recent orders."
        )

    def data(self, name: str) -> str:
        """Makes the next decision and throws it away, which tries the data and the strategy at once."""
        closed, coming, _ = schedule.around(self.now, SimulatedMarket.sessions)
        settings = self.roster.portfolios[name]
        if self.roster.declared and settings.broker == "alpaca":
            self._claim_cash(name, settings)
        decision = build_decider(settings).decide(closed.day, coming.day)
        return (
            f"{decision.priced} of {decision.members} stocks have sound prices to {decision.as_of}, "
            f"and the strategy picks {len(decision.targets)}."
        )

    def _claim_cash(self, name: str, settings: Settings) -> None:
        with open_ledger(settings) as ledger:
            known = {
                p.name
                for p in ledger.portfolios()
                if account_kind(p.account) == "alpaca" and p.id in ledger.balances(p.account)
            }
        if self._unclaimed is not None and known.isdisjoint((name, self.roster.declared[name])):
            refuse_uncovered(name, settings.starting_cash, max(self._unclaimed, Decimal(0)))
            self._unclaimed -= settings.starting_cash

    def dashboard(self) -> str:
        if not (url := dashboard_url(self.settings)):
            return "Turned off."
        try:
            Server(self.settings, State(), Event()).server_close()
        except UsageError:
            if health := ask_health(self.settings):
                return f"A daemon serves {url}, and reports: {health['status']}."
            raise
        return f"{url} is free for `kellybot run`."

    def order(self) -> str:
        """Its id lacks the bot's prefix, so to the ledger it is the user's own order."""
        assert self.alpaca
        broker, client_id = self.alpaca.broker, f"doctor-{token_hex(4)}"
        price = broker.prices([BENCHMARK]).get(BENCHMARK) or self._last_close()
        limit = round(price * BID, 2)
        order = broker.submit(OrderRequest(client_id, BENCHMARK, "buy", Decimal(1), limit_price=limit))
        broker.cancel(order.id)
        deadline = time.monotonic() + CANCEL_WAIT
        while (order := broker.find(client_id) or order).status == "open" and time.monotonic() < deadline:
            time.sleep(0.5)
        if order.status != "canceled":
            raise BrokerError(f"The test order {client_id} is {order.status}, not cancelled.")
        return f"An order for one {BENCHMARK} at a limit of {money(limit)} was placed and cancelled."

    def _last_close(self) -> Decimal:
        day = calendar.last_completed(self.now)
        market = open_source(self.settings).load([BENCHMARK], day - calendar.LONGEST_CLOSURE, day)
        if not (close := last_closes(market, [BENCHMARK], day).get(BENCHMARK)):
            raise BrokerError(
                f"There is no recent price of {BENCHMARK} to bid below, so no order was placed."
            )
        return Decimal(close)


def _channel(channel: Channel, notify: bool) -> str:
    channel.check()
    if not notify:
        return "The URL is well formed. Add --notify to send a test notice."
    channel.send(Message("Kellybot: test notice", ["`kellybot doctor --notify` sent this. Notices work."]))
    return "A test notice was sent."


def _heartbeat(url: str) -> str:
    request("GET", url)
    return "It was pinged."
