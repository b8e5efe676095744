"""Structured logs on standard error: readable on a terminal, JSON elsewhere, never with a secret."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import format_exception
from urllib.parse import unquote

RUN: ContextVar[str | None] = ContextVar("run", default=None)  # the id of the run that is being worked on
_hidden: set[str] = set()
MIN_SECRET = 6  # hiding shorter strings would mangle ordinary words
SECRET_PARTS = (
    r"://[^/:@]*:(.+)@",
    r"(?:pass|password|token|key|secret)=([^&]+)",
    r"(?<=[/:@])[\w-]{16,}(?![\w.:-])",
)


def hide(secrets: Iterable[str]) -> None:
    """Remember secrets, and the passwords and tokens inside those that are URLs."""
    for secret in secrets:
        for url in {secret, *re.split(r"[\s,]+", secret)}:
            pieces = {url, *(found for pattern in SECRET_PARTS for found in re.findall(pattern, url))}
            pieces |= {unquote(piece) for piece in pieces}
            # As they read inside a JSON log line, or in an exception that quotes them.
            pieces |= {spell(piece)[1:-1] for piece in pieces for spell in (json.dumps, repr)}
            _hidden.update(piece for piece in pieces if len(piece) >= MIN_SECRET)


def redact(text: str) -> str:
    for secret in sorted(_hidden, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def start_logging(level: str, secrets: Iterable[str]) -> None:
    hide(secrets)
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    # Libraries stay at warnings whatever the level: their debug output holds URLs and headers.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda *crash: sys.stderr.write(redact("".join(format_exception(*crash))))
    logging.getLogger("apprise").propagate = False  # even its warnings quote parts of URLs
    for package in ("bot", "broker", "storage"):
        logging.getLogger(package).setLevel(level.upper())


@contextmanager
def quiet() -> Iterator[None]:
    """Only warnings and errors, as in a run over history, which has its journal for a log."""
    before = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        yield
    finally:
        logging.disable(before)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        import structlog  # at the first record: most commands log nothing

        formatter = structlog.stdlib.ProcessorFormatter(
            structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
            foreign_pre_chain=[
                lambda _, __, event: {"run": run, **event} if (run := RUN.get()) else event,
                structlog.stdlib.add_log_level,
                structlog.stdlib.ExtraAdder(),
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.processors.format_exc_info,
            ],
        )
        return redact(formatter.format(record))
