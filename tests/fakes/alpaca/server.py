"""The HTTP layer: keys, the rate limit, faults and routing."""

import json
import socket
import struct
import time
from collections import Counter
from contextlib import suppress
from email.utils import format_datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote, urlsplit

from broker.alpaca import AlpacaBroker
from tests.fakes.alpaca import data_host, trading_host
from tests.fakes.alpaca.exchange import Exchange
from tests.fakes.alpaca.faults import TOO_MANY, Faults
from tests.fakes.alpaca.market import locked
from tests.fakes.alpaca.messages import Refusal, Reply, Request, json_reply

ROUTES = trading_host.ROUTES | data_host.ROUTES
UNLIMITED = 10**9


class FakeAlpaca(Exchange, Faults):
    def __init__(self, now="2024-03-01 10:00", cash=100_000, prices=None):
        Exchange.__init__(self, now, cash)
        Faults.__init__(self)
        self.set_prices(prices or {})
        self.key, self.secret = "PKLOOPBACKKEY", "loopback-secret-value"
        self.hide_positions = self.odd_values = self.realtime = False
        self.on_request = self.after_request = None
        self.rate_limit = None
        self.rate_limited = 0
        self.requests = []
        self.errors = []
        self._answers = {}
        self.connections = set()
        self._used = Counter()  # by host and minute
        self._last_seen = time.monotonic()
        self._brokers = []
        self.coming_session()  # builds the calendar now, and not within some request's time-out
        self._server = Server(("127.0.0.1", 0), Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for broker in self._brokers:
            broker.close()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self.errors:
            raise self.errors[0]

    def broker(self, **options):
        options = {"timeout": 5, "sleep": self.advance, "monotonic": self.timestamp} | options
        # Only the latest few are kept for closing: a long test makes one at every restart.
        self._brokers = [
            *self._brokers[-9:],
            AlpacaBroker(self.key, self.secret, self.url, self.url, **options),
        ]
        return self._brokers[-1]

    def env(self):
        return {
            "KELLYBOT_BROKER": "alpaca",
            "APCA_API_KEY_ID": self.key,
            "APCA_API_SECRET_KEY": self.secret,
            "APCA_API_BASE_URL": self.url,
            "APCA_API_DATA_URL": self.url,
        }

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET"]

    def answer(self, method, path, body, status=200):
        """From now on, with this text. A path that ends in a slash stands for all below it. None ends it."""
        self._answers[method, path] = body is not None and Reply(status, body.encode())

    @locked
    def serve(self, request, keys):
        """A Reply, or what to do to the connection instead."""
        self.requests.append(request)
        seen, self._last_seen = self._last_seen, time.monotonic()
        self.advance(self._last_seen - seen if self.realtime else 0)
        self._run_hook(self.on_request, request)
        allowed, headers = self._meter(request)
        if keys != (self.key, self.secret):
            outcome = json_reply(401, {"message": "unauthorized."})
        elif not allowed:
            self.rate_limited += 1
            outcome = TOO_MANY
        elif fault := self.draw_fault(request):
            outcome = fault.outcome
            if fault.lands_after is not None:
                self.schedule(fault.lands_after, lambda: self._route(request))
            elif fault.after:
                self._route(request)
            if outcome is TOO_MANY:
                headers |= {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(self.timestamp()) + 1}
        else:
            outcome = self._route(request)
        self.advance(0)
        self._run_hook(self.after_request, request)
        if isinstance(outcome, str):
            return outcome
        return outcome._replace(headers=(*outcome.headers, *headers.items()))

    def _run_hook(self, hook, request):
        if hook:
            hook(request)

    def _meter(self, request):
        limit, minute = self.rate_limit or UNLIMITED, int(self.timestamp() // 60)
        bucket = ((request.method, request.path) in data_host.ROUTES, minute)
        if self.rate_limit:
            self._used[bucket] += 1
        return self._used[bucket] <= limit, {
            "Date": format_datetime(self.now, usegmt=True),
            "X-RateLimit-Limit": limit,
            "X-RateLimit-Remaining": max(limit - self._used[bucket], 0),
            "X-RateLimit-Reset": (minute + 1) * 60,
        }

    def _route(self, request):
        parent, _, name = request.path.rpartition("/")
        for path in (request.path, f"{parent}/"):
            if reply := self._answers.get((request.method, path)):
                return reply
        try:
            if endpoint := ROUTES.get((request.method, request.path)):
                content = endpoint(self, request)
            elif endpoint := ROUTES.get((request.method, f"{parent}/")):
                content = endpoint(self, request, unquote(name))
            else:
                raise Refusal(404, 40400000, "endpoint not found")
        except Refusal as refusal:
            return refusal.reply
        return Reply(204) if content is None else json_reply(200, content)


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def shutdown_request(self, request):
        request.close()  # with no orderly shutdown first, which would turn a reset into an end of file


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.fake.connections.add(self.connection)
        with suppress(OSError):  # clients get killed
            super().handle()
        self.server.fake.connections.discard(self.connection)

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        content, url = self.rfile.read(length), urlsplit(self.path)
        if len(content) < length:
            raise ConnectionError
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), json.loads(content or "null"))
        keys = (self.headers.get("APCA-API-KEY-ID"), self.headers.get("APCA-API-SECRET-KEY"))
        try:
            outcome = self.server.fake.serve(request, keys)
        except BaseException as error:  # the client would take a bug here for one more fault
            self.server.fake.errors.append(error)
            raise
        if isinstance(outcome, Reply):
            self._send(outcome)
            return
        self.close_connection = True
        if outcome == "silence":
            self.rfile.read(1)  # until the client gives up
        else:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    do_POST = do_DELETE = do_PATCH = do_PUT = do_GET

    def _send(self, reply):
        lines = [f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}"]
        lines += [f"{name}: {value}" for name, value in (*reply.headers, ("Content-Length", len(reply.body)))]
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + reply.body)

    def log_message(self, *_):
        """Quiet."""
