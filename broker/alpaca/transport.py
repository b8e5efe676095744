"""What alpaca-py's HTTP layer lacks: time-outs, and respect for the rate limit."""

from collections import deque
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from alpaca.common.rest import RESTClient
from requests import PreparedRequest, Response, TooManyRedirects
from requests.adapters import HTTPAdapter

from broker.alpaca.replies import Replies

WINDOW = 60  # seconds over which Alpaca counts requests
FREE_LIMIT = 200
OUR_SHARE = 0.95  # the account's owner may be using the dashboard too
RATE_LIMITED_TRIES = 4


class Pacer:
    """Lets a burst through at once, and waits only when the minute's allowance is spent."""

    def __init__(self, sleep: Callable[[float], object], monotonic: Callable[[], float]) -> None:
        self._sleep = sleep
        self._monotonic = monotonic
        self._limit = FREE_LIMIT
        self._sent: deque[float] = deque()
        self._held_until = float("-inf")

    def wait(self) -> None:
        now = self._monotonic()
        while self._sent and self._sent[0] <= now - WINDOW:
            self._sent.popleft()
        ready, self._held_until = self._held_until, float("-inf")
        if len(self._sent) >= self._limit * OUR_SHARE:
            ready = max(ready, self._sent.popleft() + WINDOW)
        if ready > now:
            self._sleep(min(ready - now, WINDOW + 1))
        self._sent.append(self._monotonic())

    def observe(self, response: Response) -> None:
        """The headers also count what other processes sent."""
        limit = response.headers.get("X-RateLimit-Limit", "")
        if limit.isdecimal() and int(limit) > 0:
            self._limit = int(limit)
        if response.status_code == 429 or response.headers.get("X-RateLimit-Remaining") == "0":
            self._held_until = self._monotonic() + max(_seconds_to_reset(response.headers), 1)


def _seconds_to_reset(headers: Mapping[str, str]) -> float:
    if headers.get("Retry-After", "").isdecimal():
        return int(headers["Retry-After"])
    try:  # by the server's clock, since the host's may be wrong
        return int(headers["X-RateLimit-Reset"]) - parsedate_to_datetime(headers["Date"]).timestamp()
    except KeyError, ValueError:
        return WINDOW


class Transport(HTTPAdapter):
    def __init__(self, timeout: float, pacer: Pacer, replies: Replies | None = None) -> None:
        super().__init__()
        self._timeout = timeout
        self._pacer = pacer
        self._replies = replies

    def send(self, request: PreparedRequest, *args: Any, **options: Any) -> Response:
        options["timeout"] = self._timeout
        for _ in range(RATE_LIMITED_TRIES):  # a 429 means "not processed", so even an order may go again
            self._pacer.wait()
            response = super().send(request, *args, **options)
            self._pacer.observe(response)
            _ = response.content  # frees the connection
            if response.status_code != 429:
                break
        if self._replies:
            self._replies.keep(response)
        if 300 <= response.status_code < 400:  # following would hand on the keys, and replay an order
            raise TooManyRedirects(f"redirected with HTTP {response.status_code}")
        return response


def harden[Client: RESTClient](client: Client, transport: Transport) -> Client:
    client._retry = 0  # alpaca-py would send an order again after a 504
    session = client._session
    session.mount("http://", transport)
    session.mount("https://", transport)
    # Read proxies and certificates once: doing so for each request doubles its cost.
    environment = session.merge_environment_settings(client._base_url, {}, None, None, None)
    session.proxies, session.verify = environment["proxies"], environment["verify"]
    session.trust_env = False
    return client
