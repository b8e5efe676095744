"""The daemon's read-only HTTP server: the dashboard that a job has rendered, /healthz and /metrics."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from socketserver import ThreadingTCPServer
from threading import BoundedSemaphore, Event, Thread
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from bot.errors import UsageError
from bot.service.state import PAGE, State
from bot.settings import Settings

TEXT, HTML = "text/plain; charset=utf-8", "text/html; charset=utf-8"
HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page itself forbids outside requests
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
MOST_CLIENTS, MOST_BYTES = 32, 100_000
FIRST_PAGE_WAIT, HEALTH_WAIT = 15, 5  # seconds
GAUGES = {
    "healthy": "1 while /healthz answers 200.",
    "last_good_work_timestamp_seconds": "When the trading job last ended well.",
    "next_run_timestamp_seconds": "The next trade time or close.",
    "next_rebalance_timestamp_seconds": "When the portfolio next trades.",
    "equity_dollars": "The portfolio's capital at the last prices seen.",
    "cash_dollars": "The cash within it.",
    "return_ratio": "Return since the first trade, with dividends.",
    "benchmark_return_ratio": "The benchmark's return over the same days.",
    "drawdown_ratio": "Fall from the peak, zero or negative.",
    "holdings": "Stocks held.",
    "alerts": "Alerts that are not resolved.",
    "paused": "1 while trading is paused.",
    "notices_pending": "Notices that a channel has yet to get.",
}


def dashboard_url(settings: Settings) -> str | None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.http_host, settings.http_host)
    return (
        f"http://{f'[{host}]' if ':' in host else host}:{settings.http_port}/" if settings.http_port else None
    )


def ask_health(settings: Settings) -> dict[str, Any] | None:
    """What a running daemon says of itself, or None if none answers."""
    with suppress(OSError, HTTPException, ValueError):
        address = urlsplit(dashboard_url(settings) or "").netloc
        with closing(HTTPConnection(address, timeout=HEALTH_WAIT)) as connection:
            connection.request("GET", "/healthz")
            health = json.loads(connection.getresponse().read(MOST_BYTES))
            return health if isinstance(health, dict) and "last_good_work" in health else None
    return None


@contextmanager
def serving(settings: Settings, state: State, page_ready: Event) -> Iterator[None]:
    if not settings.http_port:
        yield
        return
    with Server(settings, state, page_ready) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MOST_CLIENTS

    def __init__(self, settings: Settings, state: State, page_ready: Event) -> None:
        self.page, self.state, self.page_ready = settings.home / PAGE, state, page_ready
        listed = (settings.http_names or "").replace(",", " ").split()
        self._names = {name.lower() for name in ("localhost", settings.http_host, *listed)}
        self._room = BoundedSemaphore(MOST_CLIENTS)
        self.address_family = socket.AF_INET6 if ":" in settings.http_host else socket.AF_INET
        try:
            super().__init__((settings.http_host, settings.http_port), Handler)
        except OSError as error:
            raise UsageError(
                f"The dashboard cannot listen on {settings.http_host}, port {settings.http_port}: "
                f"{error.strerror}. Set KELLYBOT_HTTP_HOST to an address of this machine, and "
                "KELLYBOT_HTTP_PORT to a free port, or to 0 for no dashboard."
            ) from None

    def answers_to(self, host: str) -> bool:
        """Any web site can point a name of its own at this address, and then read what is served to it."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ip_address(name))
        return False

    def verify_request(self, *_: Any) -> bool:
        return self._room.acquire(blocking=False)

    def finish_request(self, *arguments: Any) -> None:
        try:
            with suppress(OSError, ValueError):  # the client has gone, or sent no URL
                super().finish_request(*arguments)
        finally:
            self._room.release()


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if not self.server.answers_to(self.headers.get("Host", "localhost")):
            self._reply(403, b"To use this host name, add it to KELLYBOT_HTTP_NAMES.\n")
        elif path == "/":
            self._send_page()
        elif path == "/healthz":
            health = self.server.state.health()
            self._reply(200 if health["healthy"] else 503, json.dumps(health).encode(), "application/json")
        elif path == "/metrics":
            self._reply(200, render_metrics(self.server.state), "text/plain; version=0.0.4; charset=utf-8")
        else:
            self._reply(404, b"There is only /, /healthz and /metrics.\n")

    def do_POST(self) -> None:
        self._reply(405, b"The dashboard is read-only.\n", Allow="GET, HEAD")

    do_HEAD = do_GET
    do_PUT = do_PATCH = do_DELETE = do_POST

    def _send_page(self) -> None:
        if not (self.server.page_ready.wait(FIRST_PAGE_WAIT) and self.server.page.is_file()):
            self._reply(503, b"The dashboard is not drawn yet. See /healthz.\n", Refresh="5")
            return
        with self.server.page.open("rb") as page:
            facts = os.fstat(page.fileno())
            tag = f'"{facts.st_mtime_ns}"'
            unchanged = self.headers.get("If-None-Match") == tag
            self._start(304 if unchanged else 200, facts.st_size, HTML, ETag=tag)
            if self.command == "GET" and not unchanged:
                self.connection.sendfile(page)  # megabytes that never enter this process

    def _reply(self, status: int, body: bytes, kind: str = TEXT, **headers: str) -> None:
        self._start(status, len(body), kind, **headers)
        if self.command != "HEAD":
            self.wfile.write(body)

    def _start(self, status: int, length: int, kind: str, **headers: str) -> None:
        self.send_response(status)
        for name, value in (
            HEADERS | {"Content-Type": kind, "Content-Length": str(length)} | headers
        ).items():
            self.send_header(name, value)
        self.end_headers()

    def version_string(self) -> str:
        return "Kellybot"

    def log_message(self, *_: Any) -> None:
        """A scraper's visits are not news."""


@dataclass(eq=False)
class _Collector:
    state: State

    def collect(self) -> Iterator[Metric]:
        health = self.state.health()
        values = self.state.report.get("figures", {}) | {
            "healthy": health["healthy"],
            "last_good_work_timestamp_seconds": self.state.last_good,
            "next_run_timestamp_seconds": health["next_run"]
            and datetime.fromisoformat(health["next_run"]).timestamp(),
        }
        by_portfolio = values.get("portfolios", {})
        for name, meaning in GAUGES.items():
            if values.get(name) is not None:
                yield GaugeMetricFamily(f"kellybot_{name}", meaning, float(values[name]))
            elif owners := [owner for owner in by_portfolio if by_portfolio[owner].get(name) is not None]:
                gauge = GaugeMetricFamily(f"kellybot_{name}", meaning, labels=["portfolio"])
                for owner in owners:
                    gauge.add_metric([owner], float(by_portfolio[owner][name]))
                yield gauge
        jobs = CounterMetricFamily(
            "kellybot_jobs", "Jobs finished since the start.", labels=["job", "status"]
        )
        for labels, count in list(self.state.jobs.items()):
            jobs.add_metric(labels, count)
        yield jobs


def render_metrics(state: State) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Collector(state))
    return generate_latest(registry)
