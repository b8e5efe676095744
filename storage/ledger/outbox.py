"""Which notices each channel still has to get, and when a failing channel is tried again."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, select, update

from storage.ledger import tables
from storage.ledger.database import Ledger, upsert
from storage.ledger.records import Notice


class ChannelState(NamedTuple):
    name: str
    after: int
    failures: int = 0  # in a row
    retry_at: datetime | None = None
    error: str | None = None


class Outbox:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def enrol(self, names: Collection[str]) -> None:
        """A new channel gets the notices from now on, and none of the old ones."""
        if names and (new := set(names) - self.channels().keys()):
            with self._ledger.transaction() as connection:
                last = connection.scalar(select(func.max(tables.notices.c.number))) or 0
                rows = [ChannelState(name, last)._asdict() for name in new]
                connection.execute(upsert(connection.dialect.name, tables.channels), rows)

    def channels(self) -> dict[str, ChannelState]:
        with self._ledger.transaction() as connection:
            rows = connection.execute(select(tables.channels)).mappings()
            return {row["name"]: ChannelState(**row) for row in rows}

    def pending(self, channel: ChannelState) -> list[Notice]:
        done = select(tables.deliveries.c.notice_id).filter_by(channel=channel.name)
        return self._ledger.notices(tables.notices.c.number > channel.after, tables.notices.c.id.not_in(done))

    def postpone(self, name: str, failures: int, retry_at: datetime, error: str | None) -> None:
        with self._ledger.transaction() as connection:
            changes = {"failures": failures, "retry_at": retry_at, "error": error}
            connection.execute(update(tables.channels).filter_by(name=name).values(changes))

    def settle(self, name: str, notices: Collection[Notice], *, sent: bool) -> None:
        if not notices:
            return
        with self._ledger.transaction() as connection:
            rows = [{"channel": name, "notice_id": notice.id, "sent": sent} for notice in notices]
            connection.execute(upsert(connection.dialect.name, tables.deliveries), rows)
            if sent:
                healthy = {"failures": 0, "retry_at": None, "error": None}
                connection.execute(update(tables.channels).filter_by(name=name).values(healthy))
