"""Where notices go: a Slack webhook, and whatever Apprise reaches, email among it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from bot.errors import UsageError
from bot.logs import redact
from bot.settings import Settings

if TYPE_CHECKING:
    from bot.notify.messages import Message

TIMEOUT = 10  # seconds
SLACK_LIMIT = 39_000  # characters; Slack cuts at 40,000


class NotDelivered(Exception):
    """The message never holds the URL."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Channel(Protocol):
    @property
    def name(self) -> str: ...

    def check(self) -> None:
        """Raises UsageError if the URL can never work. Sends nothing."""

    def send(self, message: Message) -> None:
        """Raises NotDelivered."""


def open_channels(settings: Settings) -> list[Channel]:
    """Names come from the scheme alone, so a corrected URL still gets what waits for it."""
    channels: list[Channel] = []
    if settings.slack_webhook_url:
        channels.append(Slack(settings.slack_webhook_url.get_secret_value()))
    urls = settings.notify_urls.get_secret_value() if settings.notify_urls else ""
    seen = Counter(channel.name for channel in channels)
    # A comma also separates an email's recipients: only one before a scheme starts a new URL.
    for url in filter(None, re.split(r"[\s,]+(?=\w+://)", urls.strip(", "))):
        scheme = match[1].lower() if (match := re.match(r"(\w+)://", url)) else "unknown"
        kind = "email" if scheme.startswith("mailto") else scheme
        seen[kind] += 1
        channels.append(Apprise(kind if seen[kind] == 1 else f"{kind}-{seen[kind]}", url))
    return channels


def request(method: str, url: str, **options: Any) -> None:
    import requests

    try:
        # Streamed and never read, so that an endless reply cannot hold the job.
        reply = requests.request(method, url, timeout=TIMEOUT, allow_redirects=False, stream=True, **options)
    except (requests.RequestException, ValueError) as error:  # their text quotes the URL
        raise NotDelivered(f"The server could not be reached ({type(error).__name__}).") from None
    with reply:
        if reply.status_code // 100 != 2:
            wait = reply.headers.get("Retry-After", "")
            reason = f"The server answered HTTP {reply.status_code}."
            raise NotDelivered(reason, int(wait) if wait.isdecimal() else 0)


@dataclass(frozen=True)
class Slack:
    url: str = field(repr=False)
    name: str = "slack"

    def check(self) -> None:
        """The settings have checked the URL."""

    def send(self, message: Message) -> None:
        from html import escape

        # Unescaped, <!channel> would ping everyone.
        text = escape(f"{message.title}\n{message.text()}".strip(), quote=False)
        if len(text) > SLACK_LIMIT:
            text = text[:SLACK_LIMIT].rpartition(" ")[0] + "\n(Cut short. See `kellybot history`.)"
        request("POST", self.url, json={"text": text, "mrkdwn": False, "unfurl_links": False})


@dataclass(frozen=True)
class Apprise:
    name: str
    url: str = field(repr=False)

    def check(self) -> None:
        self._service()

    def send(self, message: Message) -> None:
        import apprise

        try:
            service = self._service()
        except UsageError as error:
            raise NotDelivered(str(error)) from None
        # Apprise adds an email's text part itself. Told that a body is text, it escapes it for any service.
        as_html = self.name.startswith("email") and service[0].resolve_format("html") == "html"
        body = message.html() if as_html else message.text() or message.title
        with apprise.LogCapture(level=apprise.logging.WARNING, fmt="%(message)s") as warnings:
            if not service.notify(body, message.title, body_format="html" if as_html else "text"):
                said = redact(warnings.getvalue()).partition("\n")[0]
                raise NotDelivered(said or "The service did not accept the notice.")

    def _service(self) -> Any:
        import apprise

        service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Kellybot", app_desc="Kellybot"))
        if not service.add(self.url) or (self.name.startswith("email") and _lost_host(self.url, service[0])):
            raise UsageError(
                f"Apprise does not accept the {self.name} URL in KELLYBOT_NOTIFY_URLS. For email, write "
                "mailtos://USER:PASSWORD@HOST?from=ADDRESS&to=ADDRESS, with %40 for any @ and %2F for any / "
                "in the user name or password."
            )
        return service


def _lost_host(url: str, mailer: Any) -> bool:
    """Given @ in the user name or / in the password, Apprise drops the host and password without a word."""
    return not mailer.smtp_host or (not mailer.host and "@" in url.partition("?")[0])
