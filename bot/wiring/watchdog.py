"""Keeps one portfolio's strategy from holding up the others, whether it hangs or kills the process."""

import signal
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from bot.settings import Settings
from strategies.errors import StrategyError


class _Overrun(BaseException):
    """No `except Exception` in a plug-in can catch it."""


class Watchdog:
    """A mark stands in the home while a strategy's code runs. One that is left there names a suspect."""

    def __init__(self, settings: Settings) -> None:
        self._marks, self._seconds = settings.home / "deciding", settings.job_deadline / 3

    def groups(self, names: Collection[str]) -> list[list[str]]:
        """All that are sound together, and then each suspect alone, the one that has waited longest first."""
        marks = sorted(self._marks.glob("*.*"), key=lambda mark: mark.stat().st_mtime_ns)
        suspects = dict.fromkeys(mark.stem for mark in marks if mark.stem in names)
        return [[name for name in names if name not in suspects], *([name] for name in suspects)]

    @contextmanager
    def watch(self, name: str, step: str) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # no signal would reach it
            yield
            return
        self._marks.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._marks.mkdir(exist_ok=True)
        mark, overran = self._marks / f"{name}.{step}", False
        mark.touch()
        before = signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, self._seconds, 1)
        try:
            yield
        except _Overrun:
            overran = True
            raise StrategyError(
                f"Its strategy was stopped after {self._seconds:.3g} seconds, a third of job_deadline."
            ) from None
        except SystemExit as stop:
            if stop.code == 128 + signal.SIGTERM:  # the daemon is ending this job
                raise
            raise StrategyError("Its strategy called exit().") from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)
            if not overran:
                mark.unlink(missing_ok=True)


def _interrupt(*_: Any) -> None:
    raise _Overrun
