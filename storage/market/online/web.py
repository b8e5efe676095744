"""Members, sectors and factors from the web. Each is kept, and the last good copy serves in an outage."""

import json
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from storage.atomic import replacing
from storage.errors import DataError, DataUnavailable
from storage.market import factors
from storage.market.files.reference import under_all_names
from storage.market.market import FACTORS, Membership
from storage.market.online import wikipedia

# Wikipedia refuses clients that do not say what they are.
USER_AGENT = "Kellybot/0.1 (open-source paper-trading research tool; python-requests)"
TIMEOUT = 10  # seconds
MAX_BYTES = 20_000_000


def read_kept(path: Path) -> Any:
    """None if there is no copy, or it is corrupt."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def keep(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, default=str).encode())


class Web:
    """Methods raise DataUnavailable when the download fails and there is no copy."""

    def __init__(self, folder: Path, today: Callable[[], date]) -> None:
        self._folder, self._today = folder, today
        self.notes: dict[str, str] = {}

    def members(self) -> tuple[Membership, dict[str, str]]:
        """With today's members' sectors."""
        kept = self._current("members", "The S&P 500's members", timedelta(days=1), self._download_members)
        spans = tuple(
            (s, date.fromisoformat(start), date.fromisoformat(end)) for s, start, end in kept["spans"]
        )
        return Membership(spans), under_all_names(kept["sectors"])

    def factors(self) -> pd.DataFrame:
        months = self._current("factors", "The five factors", timedelta(days=7), self._download_factors)
        return pd.DataFrame(list(months.values()), np.array(list(months), dtype="datetime64[s]"), FACTORS)

    def _current(self, name: str, title: str, lasts: timedelta, download: Callable[[], Any]) -> Any:
        path, today = self._folder / f"{name}.json", self._today()
        kept = read_kept(path)
        if kept and today - date.fromisoformat(kept["day"]) < lasts:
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
        page = _get(wikipedia.MEMBERS_URL)
        members = wikipedia.parse_members(page)
        changes = wikipedia.parse_changes(page) or wikipedia.parse_changes(_get(wikipedia.CHANGES_URL))
        if not changes:
            raise DataError("Wikipedia's pages have no table of changes")
        sectors = {symbol: sector for symbol, sector in members.items() if sector}
        return {"spans": wikipedia.rebuild(members, changes, self._today()).spans, "sectors": sectors}

    def _download_factors(self) -> dict[str, list[float]]:
        table = factors.unzip_factors(_get(factors.URL), "the library's file")
        return dict(zip(table.index.strftime("%Y-%m-%d"), table.to_numpy().tolist(), strict=True))


def _get(url: str) -> bytes:
    import requests

    host, content = url.split("/")[2], b""
    try:
        with requests.get(url, headers={"User-Agent": USER_AGENT}, timeout=TIMEOUT, stream=True) as reply:
            if not reply.ok:
                raise DataUnavailable(f"{host} answers HTTP {reply.status_code}")
            for piece in reply.iter_content(1 << 20):
                if len(content := content + piece) > MAX_BYTES:
                    raise DataUnavailable(f"{host} sends over {MAX_BYTES // 10**6} MB")
    except requests.RequestException as error:
        raise DataUnavailable(f"{host} cannot be reached ({type(error).__name__})") from None
    return content
