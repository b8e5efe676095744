"""The daemon. It only keeps time: its jobs, each in a child process, say when they next need to run."""

import logging
import signal
import time
from contextlib import suppress
from datetime import UTC
from pathlib import Path
from threading import Event, Thread
from typing import Any

from apscheduler.schedulers.background import BackgroundScheduler

from bot.backoff import back_off
from bot.errors import UsageError, describe
from bot.home import CHANGED, PROGRESS
from bot.portfolios import Roster
from bot.service import systemd
from bot.service.jobs.process import run_job
from bot.service.recurring import RecurringJob
from bot.service.state import State, is_good
from bot.service.web import dashboard_url, serving
from storage.ledger.lock import hold_lock

log = logging.getLogger(__name__)

# All in seconds.
TICK = 0.5
FIRST_RETRY, LAST_RETRY = 15, 900
SAFETY = 3600  # the calendar may change at short notice
DAY = 86_400
CLOCK_JUMP = 30
REDRAW = 5  # while orders are open
LIGHT_DEADLINE = 240  # for the jobs that do not trade
BUSY_PATIENCE = 6  # tries for the trading lock before it is a fault


class Supervisor:
    def __init__(self, roster: Roster) -> None:
        self.roster, settings = roster, roster.settings
        self.settings, self.state, self.stopping, self.page_ready = settings, State(), Event(), Event()
        self._scheduler = BackgroundScheduler(timezone=UTC)
        self._trading = RecurringJob("trade", self._trade, settings.job_deadline, self._scheduler, self.state)
        self._reporting = RecurringJob("report", self._report, LIGHT_DEADLINE, self._scheduler, self.state)
        self._judging = RecurringJob("judge", self._judge, settings.job_deadline, self._scheduler, self.state)
        self._failures = {"trade": 0, "report": 0, "judge": 0}  # in a row
        self._judged: str | None = None  # the state of the record that the judging job was last woken for
        self._told: list[str] = []
        self._pinged: float | None = None  # the good work that the last heartbeat was for

    def run(self) -> None:
        """Returns once `stopping` is set. Raises if the settings, the lock or the port forbid a start."""
        self.settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        with (
            hold_lock(self.settings.home / "daemon.lock"),
            serving(self.settings, self.state, self.page_ready),
        ):
            result = run_job("check", self.roster, LIGHT_DEADLINE, self.stopping)
            if result.get("explained"):
                raise UsageError(result["detail"])
            if self.stopping.is_set():
                return
            systemd.notify("READY=1")
            log.info("Started", extra={"dashboard": dashboard_url(self.settings)})
            self._scheduler.start()
            try:
                self._watch()
            finally:
                systemd.notify("STOPPING=1")
                self.stopping.set()
                # APScheduler cannot safely shut down while a job is being planned or handed out.
                self._trading.close()
                self._reporting.close()
                self._judging.close()
                self._scheduler.remove_all_jobs()
                self._scheduler.shutdown()
        log.info("Stopped")

    def _watch(self) -> None:
        """On the monotonic clock, since APScheduler sleeps through a suspend or a change of the time."""
        changed, skew, shown = self._last_change(), _clock_skew(), time.time()
        self._trading.wake()
        self._reporting.wake()
        while not self.stopping.wait(TICK):
            before, (changed, skew) = (changed, skew), (self._last_change(), _clock_skew())
            if changed != before[0] or abs(skew - before[1]) > CLOCK_JUMP:
                self._reporting.wake()
                self._trading.wake()
            if (_modified(self.settings.home / PROGRESS) or 0) > shown and time.time() > shown + REDRAW:
                shown = time.time()
                self._reporting.wake()
            if not self.state.stuck:
                systemd.notify("WATCHDOG=1")

    def _last_change(self) -> list[float | None]:
        return [_modified(file) for file in (self.settings.home / CHANGED, self.settings.portfolios) if file]

    def _trade(self) -> float:
        file_error = ""
        try:
            self.roster = self.roster.reread()
        except (UsageError, OSError) as error:
            file_error = describe(error)
        self.state.trading = True
        result = self._job("trade", self.settings.job_deadline, file_error=file_error)
        self.state.trading = False
        if self.stopping.is_set():
            return SAFETY
        if result["status"] == "busy" and self._failures["trade"] >= BUSY_PATIENCE:
            result["status"] = "failed"
        wait = plan_wait(result.get("wait"), self._failures["trade"])
        result["retry_at"] = None if is_good(result) else round(time.time() + wait)
        log.log(logging.INFO if is_good(result) else logging.WARNING, "Job finished", extra=result)
        systemd.notify(f"STATUS={result['status']}, next run {result.get('next_run') or 'soon'}")
        self.state.trade = result
        if is_good(result):
            self.state.last_good = time.time()
        self.state.jobs["trade", result["status"]] += 1
        self._reporting.wake()
        if result.get("record", self._judged) != self._judged:
            self._judged = result["record"]
            self._judging.wake()
        return wait

    def _judge(self) -> float:
        """Apart from trading, since a backtest of ten years may take minutes."""
        result = self._job("judge", self.settings.job_deadline)
        if not is_good(result):
            log.warning("Judging failed", extra={"detail": result["detail"]})
        self._reporting.wake()
        return DAY if is_good(result) else SAFETY

    def _report(self) -> float:
        good, trade = self.state.last_good, self.state.trade
        result = self._job("report", LIGHT_DEADLINE, trade=trade, told=self._told, ping=good != self._pinged)
        self._told = result.get("told", self._told)
        if result.get("pinged"):
            self._pinged = good
        if not is_good(result):
            log.warning("Reporting failed", extra={"detail": result["detail"]})
        self.state.report = result
        self.state.jobs["report", result["status"]] += 1
        self.page_ready.set()
        # Each trading job wakes this one, so it needs no hourly look of its own.
        return (
            plan_wait(None, self._failures["report"])
            if not is_good(result)
            else result.get("wait") or 2 * SAFETY
        )

    def _job(self, job: str, deadline: float, **arguments: Any) -> dict[str, Any]:
        result = run_job(job, self.roster, deadline, self.stopping, **arguments)
        self._failures[job] = 0 if is_good(result) and not result.get("retry") else self._failures[job] + 1
        return result


def plan_wait(wanted: float | None, failures: int) -> float:
    """A safety wake never falls just before a planned one, such as between a close and its final prices."""
    wait = wanted if wanted and wanted <= 1.5 * SAFETY else SAFETY
    return min(wait, back_off(failures, FIRST_RETRY, LAST_RETRY)) if failures else wait


def run_daemon(roster: Roster) -> None:
    supervisor = Supervisor(roster)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            # From a thread: the handler may interrupt code that holds the event's own lock.
            signal.signal(number, lambda *_: Thread(target=supervisor.stopping.set).start())
    supervisor.run()


def _modified(file: Path) -> float | None:
    with suppress(OSError):
        return file.stat().st_mtime
    return None


def _clock_skew() -> float:
    return time.time() - time.monotonic()
