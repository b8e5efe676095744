"""A loopback Slack webhook. It also serves as a heartbeat URL: GETs are counted in `pings`."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

TOKEN = "xoxbPlantedWebhookToken0123"


class FakeSlack:
    """Set `fault` to an HTTP status, "reset" or "silence", and back to None."""

    def __init__(self):
        self.fault, self.retry_after = None, None
        self.payloads, self.attempts, self.pings = [], 0, 0
        self.closed = Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/services/T01/B01/{TOKEN}"
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def texts(self):
        return [payload["text"] for payload in self.payloads]

    def titled(self, words):
        return [text for text in self.texts if words in text.partition("\n")[0]]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fake.pings += 1
        self._reply(200)

    def do_POST(self):
        fake = self.server.fake
        payload, fault = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), fake.fault
        fake.attempts += 1
        if fault is None:
            fake.payloads.append(payload)
        if fault == "silence":
            fake.closed.wait()
        elif fault != "reset":
            self._reply(fault or 200)

    def _reply(self, status):
        self.send_response(status)
        if status == 429 and self.server.fake.retry_after:
            self.send_header("Retry-After", str(self.server.fake.retry_after))
        self.end_headers()
        self.wfile.write(b"ok" if status == 200 else b"error")

    def log_message(self, *_):
        """Quiet."""
