"""Structured logs on standard error: readable on a terminal, JSON elsewhere, never with a secret."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from traceback import format_exception
from urllib.parse import unquote

current_run: ContextVar[str | None] = ContextVar("current_run", default=None)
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
    handler = _Handler()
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


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Looks up standard error each time, as a progress bar swaps it. A dead log stops no trade."""
        try:
            sys.stderr.write(f"{self.format(record)}\n")
        except Exception:  # noqa: BLE001
            self.handleError(record)


class _Formatter(logging.Formatter):
    @cached_property
    def _structlog(self) -> logging.Formatter:
        import structlog  # at the first record: most commands log nothing

        stamp = structlog.processors.TimeStamper(fmt="iso")
        chain: list[structlog.typing.Processor] = [
            structlog.stdlib.add_log_level,
            structlog.stdlib.ExtraAdder(),
            stamp,
        ]
        renderer = (
            structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
        )
        return structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*chain, structlog.processors.format_exc_info],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, renderer],
        )

    def format(self, record: logging.LogRecord) -> str:
        if run := current_run.get():
            record.run = run
        return redact(self._structlog.format(record))
