"""Sends the ledger's notices: in order, at least once, and twice only if a reply is lost."""

import logging
from datetime import UTC, datetime, timedelta

from bot.backoff import back_off
from bot.home import REPLAY_ACCOUNT, account_kind
from bot.notify.channels import Channel, NotDelivered, open_channels
from bot.notify.messages import compose
from bot.settings import Settings
from storage.errors import LedgerBusy
from storage.ledger.database import Ledger
from storage.ledger.lock import hold_lock
from storage.ledger.outbox import ChannelState, Outbox
from storage.ledger.records import Notice, Run

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 5, 600  # seconds
LONGEST_WAIT = 3600  # whatever a server asks for, or a clock that was set back implies
BACKLOG = 20  # after a long outage, only this many of the latest are sent


def deliver(settings: Settings, ledger: Ledger, *, at_once: bool = False) -> float | None:
    """Returns the seconds until the next try, or None if nothing waits. `at_once` skips the back-off."""
    channels, outbox = open_channels(settings), Outbox(ledger)
    if not channels:
        return None
    try:
        with hold_lock(settings.home / "notices.lock", engine=ledger.engine):
            outbox.enrol([channel.name for channel in channels])
            states = outbox.channels()
            waits = [_drain(channel, states[channel.name], ledger, at_once) for channel in channels]
    except LedgerBusy:  # another process is sending them
        return FIRST_RETRY
    return min(filter(None, waits), default=None)


def _drain(channel: Channel, state: ChannelState, ledger: Ledger, at_once: bool) -> float | None:
    outbox, failures = Outbox(ledger), state.failures
    if (
        state.retry_at
        and not at_once
        and 0 < (left := (state.retry_at - _now()).total_seconds()) <= LONGEST_WAIT
    ):
        return left
    pending = outbox.pending(state)
    live = [notice for notice in pending if not _is_replayed(notice, ledger)]
    outbox.settle(channel.name, [notice for notice in pending if notice not in live], sent=False)
    for index, notice in enumerate(live[-BACKLOG:]):
        message, passed = compose(notice, _run_of(notice, ledger), ledger), [] if index else live[:-BACKLOG]
        if passed:
            message.paragraphs = [*message.paragraphs, f"{len(passed)} older notices were not sent."]
        wait = back_off(failures + 1, FIRST_RETRY, LAST_RETRY)
        # Written first: a ledger that cannot record a delivery must not cause one at every try.
        outbox.postpone(channel.name, failures + 1, _now() + timedelta(seconds=wait), state.error)
        try:
            channel.send(message)
        except NotDelivered as error:
            wait = min(max(wait, error.retry_after), LONGEST_WAIT)
            outbox.postpone(channel.name, failures + 1, _now() + timedelta(seconds=wait), str(error))
            log.warning("A notice was not delivered", extra={"channel": channel.name, "detail": str(error)})
            return wait
        outbox.settle(channel.name, passed, sent=False)
        outbox.settle(channel.name, [notice], sent=True)
        failures = 0
    return None


def _is_replayed(notice: Notice, ledger: Ledger) -> bool:
    portfolio = ledger.portfolio(notice.portfolio)
    return bool(portfolio and account_kind(portfolio.account) == REPLAY_ACCOUNT)


def _run_of(notice: Notice, ledger: Ledger) -> Run | None:
    return ledger.run(notice.run_id) if notice.run_id else None


def _now() -> datetime:
    return datetime.now(UTC)
