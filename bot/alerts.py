"""Notices for the journal's outbox. Callers commit them with the change that they report."""

import logging
from datetime import datetime, timedelta
from secrets import token_hex
from typing import Literal

from msgspec.structs import replace

from bot.logs import redact
from storage.ledger.journal import Journal
from storage.ledger.records import Notice

log = logging.getLogger(__name__)

DAY = timedelta(days=1)


class Alerts:
    """An alert is raised once, however long its fault lasts, and resolved once.

    They are one portfolio's or, with none named, the whole home's.
    """

    def __init__(self, journal: Journal, now: datetime, portfolio: str | None = None) -> None:
        self._journal, self._portfolio, self.now = journal, portfolio, now

    def notice(
        self,
        kind: Literal["run", "alert", "recovery", "info"],
        title: str,
        text: str = "",
        *,
        key: str | None = None,
        run_id: str | None = None,
    ) -> Notice:
        log.info(title, extra={"kind": kind, "detail": text})
        return Notice(
            token_hex(8), self.now, kind, redact(title), redact(text), key, run_id, portfolio=self._portfolio
        )

    def open(self, key: str, title: str, text: str = "") -> list[Notice]:
        return (
            []
            if key in self._journal.alerts(self._portfolio)
            else [self.notice("alert", title, text, key=key)]
        )

    def open_daily(self, key: str, title: str, text: str) -> list[Notice]:
        """As `open`, and the user is told again for each day that the alert lasts."""
        if not (alert := self._journal.alerts(self._portfolio).get(key)):
            return self.open(key, title, text)
        if (days := (self.now - alert.at) // DAY) < 1:
            return []
        reminder = self.notice("alert", f"{title}, since {alert.at:%Y-%m-%d}", text)
        # Every look of that day writes the same notice, which a channel gets once.
        return [
            replace(reminder, id=f"{alert.id}-{days}", at=alert.at + days * DAY, portfolio=alert.portfolio)
        ]

    def resolve(self, key: str, title: str | None = None) -> list[Notice]:
        """With a `title`, the user is told."""
        alert = self._journal.alerts(self._portfolio).get(key)
        if not alert:
            return []
        if not title:
            return [replace(alert, resolved=True)]
        recovery = self.notice("recovery", title, f"Resolved: {alert.title}.")
        return [replace(alert, resolved=True), replace(recovery, portfolio=alert.portfolio)]

    def since(self, key: str) -> datetime | None:
        """When that alert was raised, if it is active."""
        alert = self._journal.alerts(self._portfolio).get(key)
        return alert.at if alert else None

    def keys(self, prefix: str) -> list[str]:
        return [key for key in self._journal.alerts(self._portfolio) if key.startswith(prefix)]
