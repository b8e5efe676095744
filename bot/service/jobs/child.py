"""A job's process: reads its request from standard input, and writes its result to standard output."""

import json
import logging
import os
import signal
import sys
from importlib import import_module
from threading import Thread
from typing import Any

from bot.errors import USER_ERRORS, describe
from bot.logs import redact, start_logging
from bot.portfolios import Roster
from bot.settings import Settings
from storage.errors import LedgerBusy

log = logging.getLogger("bot.service.jobs.child")

MODULES = {"check": "trade", "trade": "trade", "judge": "judge", "report": "report"}
LONGEST_DETAIL = 2000  # characters; the whole result must fit in a pipe


def main() -> None:
    # Every step is journalled before it is taken, so any moment is a safe one to unwind at.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a plug-in prints goes to the log
    request = json.loads(sys.stdin.readline())
    Thread(target=_end_with_supervisor, daemon=True).start()
    settings = Settings(**request["settings"])
    start_logging(settings.log_level, settings.secrets())
    portfolios = {name: Settings(**given) for name, given in request["portfolios"].items()}
    roster = Roster(settings, portfolios, request["declared"], is_whole=request["is_whole"])
    result = _run(request["job"], settings if request["job"] == "report" else roster, request["arguments"])
    with results:
        json.dump(result | {"detail": redact(result.get("detail", ""))[:LONGEST_DETAIL]}, results)
    sys.stdout.flush()
    os._exit(0)  # a thread that some library left running must not keep the job alive


def _run(job: str, subject: Settings | Roster, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return getattr(import_module(f"bot.service.jobs.{MODULES[job]}"), job)(subject, **arguments)
    except LedgerBusy as error:
        return {"status": "busy", "detail": str(error)}
    except USER_ERRORS as error:
        return {"status": "failed", "detail": describe(error), "explained": True}
    except Exception as error:
        log.exception("The job crashed", extra={"job": job})
        return {"status": "failed", "detail": f"The job crashed: {type(error).__name__}: {error}."}


def _end_with_supervisor() -> None:
    """The supervisor holds the pipe open for as long as it lives. An orphan would have no deadline."""
    while os.read(0, 1):
        pass
    os._exit(1)


if __name__ == "__main__":
    main()
