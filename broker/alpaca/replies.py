"""Keeps what Alpaca answered, in a form that a user can pass on."""

import re
from collections.abc import Iterable
from itertools import count

from requests import Response

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# An account's number also turns up in the text of its fees, and the user may have chosen an order's id.
PRIVATE_FIELDS = re.compile(r'("(?:account_number|client_order_id)"\s*:\s*")((?:[^"\\]|\\.)+)')
PRIVATE_QUERY = re.compile(r"(client_order_id=)([^&]+)")
ACCOUNT_NUMBER = re.compile(r"\bPA(?=[A-Z]*\d)[A-Z0-9]{10}\b")


class Replies:
    """The last reply to each request. No header is kept, and so no key."""

    def __init__(self) -> None:
        self._responses: dict[tuple[str, str], Response] = {}

    def keep(self, response: Response) -> None:
        self._responses[str(response.request.method), response.request.path_url] = response

    def anonymous(self, secrets: Iterable[str]) -> list[dict[str, str | int]]:
        """Each id becomes the same stand-in wherever it occurs, so that rows still refer to each other."""
        numbers, stand_ins = count(1), dict[str, str]()
        hidden = [secret for secret in secrets if secret]

        def stand_in(found: str) -> str:
            if found not in stand_ins:
                stand_ins[found] = f"00000000-0000-4000-8000-{next(numbers):012d}"
            return stand_ins[found]

        def clean(text: str) -> str:
            for secret in hidden:
                text = text.replace(secret, "[hidden]")
            text = ACCOUNT_NUMBER.sub("[account]", UUID.sub(lambda found: stand_in(found[0]), text))
            for pattern in (PRIVATE_FIELDS, PRIVATE_QUERY):
                text = pattern.sub(lambda found: found[1] + stand_in(found[2]), text)
            return text

        return [
            {"method": method, "uri": clean(path), "status": reply.status_code, "body": clean(reply.text)}
            for (method, path), reply in self._responses.items()
        ]
