"""Structured logs on standard error: readable on a terminal, JSON elsewhere, never with a secret."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from urllib.parse import unquote

current_run: ContextVar[str | None] = ContextVar("current_run", default=None)
_hidden: set[str] = set()
MIN_SECRET = 6  # hiding shorter strings would mangle ordinary words


def hide(secrets: Iterable[str]) -> None:
    """Remember secrets, and the passwords and tokens inside those that are URLs."""
    for secret in secrets:
        for url in re.split(r"[\s,]+", secret):
            passwords = re.findall(r"://[^/:@]*:(.+)@", url) + re.findall(
                r"(?:pass|password|token)=([^&]+)", url
            )
            tokens = re.findall(r"(?<=/)[\w-]{16,}(?![\w.@:-])", url)
            pieces = {secret, url, *passwords, *tokens}
            _hidden.update(p for piece in pieces for p in (piece, unquote(piece)) if len(p) >= MIN_SECRET)


def redact(text: str) -> str:
    for secret in sorted(_hidden, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def start_logging(level: str, secrets: Iterable[str]) -> None:
    hide(secrets)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    # Libraries stay at warnings whatever the level: their debug output holds URLs and headers.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("bot", "broker", "storage"):
        logging.getLogger(package).setLevel(level.upper())


@contextmanager
def quiet() -> Iterator[None]:
    """A run over history has its journal for a log."""
    logging.disable(logging.INFO)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


class _Formatter(logging.Formatter):
    @cached_property
    def _structlog(self) -> logging.Formatter:
        import structlog  # at the first record: most commands log nothing

        stamp = structlog.processors.TimeStamper(fmt="iso")
        chain = [structlog.stdlib.add_log_level, structlog.stdlib.ExtraAdder(), stamp]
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
