"""Members, sectors and factors from the web. Each is kept, and the last good copy serves in an outage."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from storage.atomic import replacing
from storage.errors import DataError, DataUnavailable
from storage.market import calendar, factors
from storage.market.files.reference import under_all_names
from storage.market.market import FACTORS, Membership
from storage.market.online import wikipedia
from storage.market.symbols import KNOWN

PURPOSE = "open-source paper-trading research tool"
TIMEOUT = 10  # seconds
MAX_BYTES = 20_000_000


def read_kept(path: Path) -> Any:
    """None if there is no copy, or it is corrupt."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return None


def keep(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, default=str).encode())


class Web:
    """Methods raise DataUnavailable when the download fails and there is no copy."""

    def __init__(self, folder: Path, today: Callable[[], date], contact: str | None = None) -> None:
        self._folder, self._today, self._contact = folder, today, contact
        self.notes: dict[str, str] = {}

    def members(self) -> tuple[Membership, dict[str, str]]:
        """With today's members' sectors."""
        kept = self._current("members", "The S&P 500's members", timedelta(days=1), self._download_members)
        if doubt := kept.get("doubt"):
            self.notes["changes"] = (
                f"Wikipedia's table of changes could not be read, so the S&P 500's members are right for "
                f"today, but {doubt}."
            )
        return _membership(kept), under_all_names(kept["sectors"])

    def factors(self) -> pd.DataFrame:
        months = self._current("factors", "The five factors", timedelta(days=7), self._download_factors)
        return pd.DataFrame(list(months.values()), np.array(list(months), dtype="datetime64[s]"), FACTORS)

    def _current(self, name: str, title: str, lasts: timedelta, download: Callable[[], Any]) -> Any:
        path, today = self._folder / f"{name}.json", self._today()
        kept = read_kept(path)
        if kept and timedelta(0) <= today - date.fromisoformat(kept["day"]) < lasts:
            return kept["content"]
        try:
            keep(path, {"day": today, "content": download()})
        except (DataError, DataUnavailable) as error:
            cause = str(error).partition(". ")[0]
            if not kept:
                raise DataUnavailable(f"{title} could not be downloaded: {cause}. Try again later.") from None
            self.notes[name] = f"{title} are as of {kept['day']}, because a refresh failed: {cause}."
            return kept["content"]
        self.notes.pop(name, None)
        return read_kept(path)["content"]

    def _download_members(self) -> dict[str, Any]:
        page, today = self._wikipedia(wikipedia.MEMBERS_URL), self._today()
        members, changes = wikipedia.parse_members(page), wikipedia.parse_changes(page)
        with suppress(DataUnavailable):
            changes = changes or wikipedia.parse_changes(self._wikipedia(wikipedia.CHANGES_URL))
        sectors = {symbol: sector for symbol, sector in members.items() if sector}
        if changes:
            return {"spans": wikipedia.rebuild(members, changes, today).spans, "sectors": sectors}
        if kept := read_kept(self._folder / "members.json"):
            earlier, since = _membership(kept["content"]), date.fromisoformat(kept["day"])
            doubt = kept["content"].get("doubt", f"changes after {since} are dated roughly")
        else:
            earlier, since = Membership(), today - calendar.LONGEST_CLOSURE
            doubt = f"none is known before {since}"
        return {
            "spans": wikipedia.carry_on(earlier, members, since).spans,
            "sectors": sectors,
            "doubt": doubt,
        }

    def _wikipedia(self, url: str) -> bytes:
        """Its policy asks each program to say what it is, and how to reach whoever runs it."""
        try:
            return _get(url, "; ".join(filter(None, [self._contact, PURPOSE])))
        except DataUnavailable as error:
            if self._contact or not str(error).endswith(("403", "429")):
                raise
            raise DataUnavailable(f"{error}; it may want your email address in KELLYBOT_CONTACT") from None

    def _download_factors(self) -> dict[str, list[float]]:
        table = factors.unzip_factors(_get(factors.URL, PURPOSE), "the library's file")
        return dict(zip(table.index.strftime("%Y-%m-%d"), table.to_numpy().tolist(), strict=True))


def _membership(kept: dict[str, Any]) -> Membership:
    """Under today's tickers, whenever the copy was made."""
    day = date.fromisoformat
    return Membership(
        tuple((KNOWN.today(symbol), day(start), day(end)) for symbol, start, end in kept["spans"])
    )


def _get(url: str, about: str) -> bytes:
    import requests

    headers = {"User-Agent": f"Kellybot ({about}) python-requests/{requests.__version__}"}
    host, content = url.split("/")[2], b""
    try:
        with requests.get(url, headers=headers, timeout=TIMEOUT, stream=True) as reply:
            if not reply.ok:
                raise DataUnavailable(f"{host} answers HTTP {reply.status_code}")
            for piece in reply.iter_content(1 << 20):
                if len(content := content + piece) > MAX_BYTES:
                    raise DataUnavailable(f"{host} sends over {MAX_BYTES // 10**6} MB")
    except requests.RequestException as error:
        raise DataUnavailable(f"{host} cannot be reached ({type(error).__name__})") from None
    return content
