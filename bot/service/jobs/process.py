"""Runs one job in a process of its own, so that a hang, a leak or a poisoned cache dies with it."""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired
from threading import Event
from typing import Any

from pydantic import SecretStr

from bot.home import IN_JOB
from bot.portfolios import Roster
from bot.settings import Settings

COMMAND = [sys.executable, "-P", "-m", "bot.service.jobs.child"]
GRACE = 5  # seconds from SIGTERM to SIGKILL
POLL = 0.05


def run_job(job: str, roster: Roster, deadline: float, stopping: Event, **arguments: Any) -> dict[str, Any]:
    """The job's result, which has a `status` and a `detail` however it ended."""
    request = {
        "job": job,
        "settings": _given(roster.settings),
        "portfolios": {name: _given(settings) for name, settings in roster.portfolios.items()},
        "declared": roster.declared,
        "is_whole": roster.is_whole,
        "arguments": arguments,
    }
    environment = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    try:
        # Secrets go by pipe, since anyone can read a command line. Its own session keeps Ctrl-C from it.
        with Popen(
            COMMAND,
            bufsize=0,
            stdin=PIPE,
            stdout=PIPE,
            env=environment | {IN_JOB: "1"},
            start_new_session=True,
        ) as child:
            assert child.stdin and child.stdout
            with suppress(BrokenPipeError):
                child.stdin.write(json.dumps(request).encode() + b"\n")
            ended = _wait(child, deadline, stopping)
            output = child.stdout.read()
    except OSError as error:
        return {"status": "failed", "detail": f"The job could not be started: {error}."}
    with suppress(ValueError):
        return dict(json.loads(output))
    if stopping.is_set():
        return {"status": "stopped", "detail": ""}
    if not ended:
        detail = f"The job was stopped at its deadline of {deadline:g} seconds (KELLYBOT_JOB_DEADLINE)."
    elif child.returncode < 0:
        detail = f"The job was killed by signal {-child.returncode}, perhaps for lack of memory."
    else:
        detail = f"The job ended with exit code {child.returncode} and no result."
    return {"status": "failed", "detail": detail}


def _given(settings: Settings) -> dict[str, Any]:
    """Only those that the user has set, since a default may not stand in for a choice."""
    secrets = {name: value.get_secret_value() for name, value in settings if isinstance(value, SecretStr)}
    return settings.model_dump(mode="json", exclude_unset=True) | secrets


def _wait(child: Popen[bytes], deadline: float, stopping: Event) -> bool:
    """Whether the child ended by itself. Either way, it and all that it started are gone afterwards."""
    limit = time.monotonic() + deadline
    while child.poll() is None and time.monotonic() < limit and not stopping.wait(POLL):
        pass
    if not (ended := child.poll() is not None):
        child.terminate()
        with suppress(TimeoutExpired):
            child.wait(GRACE)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    return ended
