"""What the supervisor knows of its jobs: the source of /healthz, /metrics and the watchdog."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

PAGE = "dashboard.html"
NO_PROGRESS = ("starting", "busy", "failed", "deferred", "halted")
STARTUP = 30  # seconds for which a daemon that has finished no job yet counts as healthy
SLACK = 120  # seconds by which a job may be late before the supervisor counts as stuck


def is_good(result: dict[str, Any]) -> bool:
    return result["status"] not in NO_PROGRESS


@dataclass
class State:
    trade: dict[str, Any] = field(default_factory=lambda: {"status": "starting", "detail": ""})
    report: dict[str, Any] = field(default_factory=lambda: {"status": "ok", "detail": ""})
    trading: bool = False  # whether a trading job is running now
    jobs: Counter[tuple[str, str]] = field(default_factory=Counter)  # finished, by job and status
    last_good: float | None = None  # the host's time
    expected: dict[str, float] = field(
        default_factory=dict
    )  # when each job must next start or end; monotonic
    started: float = field(default_factory=time.monotonic)

    def expect(self, job: str, seconds: float) -> None:
        self.expected = self.expected | {job: time.monotonic() + seconds}

    @property
    def stuck(self) -> bool:
        """A failing job is not stuck: a restart would not mend an outage."""
        return any(time.monotonic() > moment + SLACK for moment in self.expected.values())

    def health(self) -> dict[str, Any]:
        result = self.trade if is_good(self.report) else self.report
        # The last job's result is no news once the one that runs now has orders at the broker.
        if self.trading and self.report.get("under_way") and result["status"] != "failed":
            result = {"status": "working", "detail": self.report["under_way"]}
        if self.stuck:
            result = {"status": "stuck", "detail": "A job did not start or end when it should have."}
        starting = result["status"] == "starting" and time.monotonic() < self.started + STARTUP
        return {
            "healthy": not self.stuck and (starting or is_good(result)),
            "status": result["status"],
            "detail": result["detail"],
            "last_good_work": self.last_good and time.strftime("%FT%TZ", time.gmtime(self.last_good)),
            "next_run": self.trade.get("next_run"),
            "portfolios": self.trade.get("portfolios", {}),
            "drawn": self.report.get("drawn"),  # an open dashboard loads itself again when this changes
            "drawing": is_good(self.report) or "drawn" in self.report,
            "jobs": {
                job: sum(count for (name, _), count in list(self.jobs.items()) if name == job)
                for job in ("trade", "report")
            },
        }
