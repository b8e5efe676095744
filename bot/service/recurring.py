"""One kind of job on APScheduler: never two at once, never dropped for being late, never a lost wake."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from threading import Lock

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.base import BaseScheduler

from bot.service.state import State

log = logging.getLogger(__name__)

AFTER_ERROR = 60  # seconds


class RecurringJob:
    """`work` returns the seconds until it wants to run again."""

    def __init__(
        self, name: str, work: Callable[[], float], deadline: float, scheduler: BaseScheduler, state: State
    ) -> None:
        self._name, self._work, self._deadline = name, work, deadline
        self._scheduler, self._state = scheduler, state
        self._lock = Lock()
        self._running = self._again = self._closed = False
        scheduler.add_executor(ThreadPoolExecutor(1), name)

    def wake(self) -> None:
        """Run now, or straight after the run under way, which may have looked too early."""
        with self._lock:
            if self._running:
                self._again = True
            else:
                self._plan(0)

    def close(self) -> None:
        """Plan no further run."""
        with self._lock:
            self._closed = True

    def _run(self) -> None:
        with self._lock:
            self._running, self._again = True, False
            self._state.expect(self._name, self._deadline)
        try:
            wait = self._work()
        except Exception:
            log.exception("The supervisor failed", extra={"job": self._name})
            wait = AFTER_ERROR
        with self._lock:
            self._running = False
            self._plan(0 if self._again else wait)

    def _plan(self, seconds: float) -> None:
        if self._closed:
            return
        self._state.expect(self._name, seconds)
        self._scheduler.add_job(
            self._run,
            "date",
            run_date=datetime.now(UTC) + timedelta(seconds=seconds),
            id=self._name,
            executor=self._name,
            replace_existing=True,
            misfire_grace_time=None,  # the default drops a job that is a second late
            max_instances=3,  # a run plans the next before it has ended; the executor queues them
        )
