"""One Alpaca host: every way a request can fail becomes a BrokerError that holds no key."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from alpaca.common.exceptions import APIError
from alpaca.common.rest import RESTClient
from requests import JSONDecodeError, RequestException, Timeout, TooManyRedirects
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from broker.alpaca.transport import Transport, harden
from broker.base import AccessDenied, BrokerFault, BrokerUnavailable

TRIES = 4
MAX_MESSAGE = 300
WRONG_KEYS = (
    "Alpaca does not accept the keys. Set APCA_API_KEY_ID and APCA_API_SECRET_KEY to a paper account's "
    "current pair; resetting the account, or making new keys, ends the old ones."
)


class Unclear(BrokerUnavailable):
    """The request may or may not have taken effect."""


class Declined(BrokerFault):
    """Alpaca itself said no."""

    def __init__(self, request: str, status: int, reason: str) -> None:
        super().__init__(f"Alpaca refused {request} with HTTP {status}: {reason.rstrip('.')}.")
        self.status = status
        self.reason = reason


class Api:
    def __init__(
        self,
        url: str,
        key: str,
        secret: str,
        transport: Transport,
        sleep: Callable[[float], Any],
        tries: int | None = None,
    ) -> None:
        # Such keys cannot go in a header, and the error that says so would quote them.
        if not all(
            text and text.isascii() and text.isprintable() and " " not in text for text in (key, secret)
        ):
            raise AccessDenied(WRONG_KEYS)
        self._secrets, self.close = (secret, key), transport.close
        # The base of alpaca-py's clients does all that is needed, and unlike them does not import pandas.
        self._client = harden(RESTClient(url, key, secret, raw_data=True), transport)
        self._retrying = Retrying(
            retry=retry_if_exception_type(Unclear),
            stop=stop_after_attempt(tries or TRIES),
            wait=wait_exponential(multiplier=0.5),
            sleep=sleep,
            reraise=True,
        )

    def get[T](self, path: str, read: Callable[[Any], T], version: str = "v2", **query: Any) -> T:
        send = partial(self._client.get, path, query, api_version=version)
        return self._retrying(self._once, f"GET /{version}{path}", send, read)

    def lookup[T](self, path: str, read: Callable[[Any], T], **query: Any) -> T | None:
        try:
            return self.get(path, read, **query)
        except Declined as error:
            if error.status == 404:
                return None
            raise

    def delete(self, path: str) -> None:
        self._retrying(self._send, f"DELETE /v2{path}", partial(self._client.delete, path))

    def post[T](self, path: str, read: Callable[[Any], T], body: dict[str, str]) -> T:
        """Never retried."""
        return self._once(f"POST /v2{path}", partial(self._client.post, path, body), read)

    def _once[T](self, request: str, send: Callable[[], Any], read: Callable[[Any], T]) -> T:
        """Whatever is not JSON came from a gateway, and may pass. If `read` fails on JSON, it will again."""
        if (reply := self._send(request, send)) is None:
            raise Unclear("Alpaca's reply was empty.")
        try:
            return read(reply)
        except Exception as error:
            cause = self._without_keys(f"{type(error).__name__}: {error}")
            raise BrokerFault(f"Kellybot failed on Alpaca's reply to {request}, with {cause}.") from error

    def _send(self, request: str, send: Callable[[], Any]) -> Any:
        try:
            return send()
        except APIError as error:
            raise self._explain(request, error.status_code, str(error)) from None
        except Timeout:
            raise Unclear("Alpaca did not answer in time.") from None
        except TooManyRedirects:
            raise Unclear("Alpaca answered with a redirect, which is never followed.") from None
        except JSONDecodeError:
            raise Unclear("Alpaca's reply was not JSON.") from None
        except RequestException as error:
            raise Unclear(f"Alpaca could not be reached ({type(error).__name__}).") from None

    def _explain(self, request: str, status: int, body: str) -> Exception:
        try:
            reason = str(json.loads(body)["message"])
        except ValueError, LookupError, TypeError:
            reason = ""  # a gateway's page, which says nothing about the request
        if status == 401 or (status == 403 and reason.lower().rstrip(".") in ("", "forbidden")):
            return AccessDenied(WRONG_KEYS)
        if status == 429:  # the transport has already waited and tried again
            return BrokerUnavailable("Alpaca's rate limit did not lift.")
        if status >= 500 or status == 408 or not reason:
            return Unclear(f"Alpaca answered HTTP {status}.")
        return Declined(request, status, self._without_keys(reason))

    def _without_keys(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= 8:  # a shorter one is no real key, and would match ordinary words
                text = text.replace(secret, "***")
        return text[:MAX_MESSAGE]


def all_pages[T](name: str, fetch: Callable[..., tuple[list[T], str | None]]) -> list[T]:
    items, token = fetch()
    while token:
        page, following = fetch(page_token=token)
        if following == token:
            raise BrokerFault(f"Alpaca's pages of {name} do not advance.")
        items, token = items + page, following
    return items
