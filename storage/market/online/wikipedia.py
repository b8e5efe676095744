"""The S&P 500's members by date, rebuilt from Wikipedia's list of members and its table of changes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from io import BytesIO

import pandas as pd

from storage.errors import DataError
from storage.market.market import Membership
from storage.market.symbols import KNOWN, clean_symbol

MEMBERS_URL = "https://en.wikipedia.org/wiki/List_of_S%26P_500_companies"
CHANGES_URL = "https://en.wikipedia.org/wiki/Historical_components_of_the_S%26P_500"
LONG_AGO = date(1957, 3, 4)  # the index's first day
PLAUSIBLE = range(480, 521)  # members; a page with more or fewer is broken or vandalised
ANNOUNCED_DAYS = 30

Change = tuple[date, str | None, str | None]  # added and removed


def parse_members(page: bytes) -> dict[str, str]:
    """Today's members, with their sectors."""
    members = {
        KNOWN.today(symbol): sector
        for cell, sector in _rows(page, "symbol|ticker", "sector")
        if (symbol := _ticker(cell))
    }
    if len(members) not in PLAUSIBLE:
        raise DataError(f"Wikipedia's page lists {len(members)} members of the S&P 500")
    return members


def parse_changes(page: bytes) -> list[Change]:
    """Empty if the page has no such table."""
    changes = []
    for text, *cells in _rows(page, "date", "added.*(ticker|symbol)", "removed.*(ticker|symbol)"):
        if day := _day(text):
            added, removed = (symbol and KNOWN.today(symbol, day) for symbol in map(_ticker, cells))
            changes.append((day, added, removed))
    return changes


def rebuild(members: Iterable[str], changes: list[Change], today: date) -> Membership:
    """Walks back from today's members, undoing each day's changes."""
    by_day: dict[date, tuple[set[str | None], set[str | None]]] = defaultdict(lambda: (set(), set()))
    for day, added, removed in changes:
        by_day[day][0].add(added)
        by_day[day][1].add(removed)
    ends = dict.fromkeys(members, date.max)  # of those who were in the index at this point of the walk
    spans = []
    for day, (joined, left) in sorted(by_day.items(), reverse=True):
        announced = (today - day).days < ANNOUNCED_DAYS  # the list of members may not show it yet
        for symbol in filter(None, joined - left):
            if symbol in ends or announced:
                spans.append((symbol, day, ends.pop(symbol, date.max)))
        for symbol in filter(None, left - joined):
            if symbol not in ends or (announced and ends[symbol] == date.max):
                ends[symbol] = day
    spans += [(symbol, LONG_AGO, end) for symbol, end in ends.items()]
    return Membership(tuple(sorted(spans)))


def carry_on(earlier: Membership, members: Iterable[str], since: date) -> Membership:
    """Without a table of changes: whoever has joined or left did so on `since`."""
    today, then = set(members), set(earlier.on(since))
    spans = [
        (symbol, start, end if end <= since else date.max if symbol in today else since)
        for symbol, start, end in earlier.spans
        if start <= since
    ]
    return Membership(tuple(sorted(spans + [(symbol, since, date.max) for symbol in today - then])))


def _rows(page: bytes, *titles: str) -> Iterator[list[str]]:
    """The first table with columns that match these patterns, wherever it stands on the page."""
    from lxml.etree import LxmlError

    try:
        tables = pd.read_html(BytesIO(page), flavor="lxml", encoding="utf-8", keep_default_na=False)
    except ValueError, LxmlError:
        return
    for table in tables:
        names = [str(column).lower() for column in table.columns]
        found = [next((i for i, name in enumerate(names) if re.search(t, name)), None) for t in titles]
        if None not in found:
            yield from table.iloc[:, found].fillna("").astype(str).to_numpy().tolist()
            return


def _ticker(cell: str) -> str | None:
    """Cells are edited by hand, and carry footnote marks and stray characters."""
    match = re.match(r"\s*([A-Z]{1,5}(?:[.-][A-Z])?)\b", cell)
    return clean_symbol(match[1]) if match else None


def _day(cell: str) -> date | None:
    for pattern, layout in ((r"\d{4}-\d\d-\d\d", "%Y-%m-%d"), (r"[A-Z][a-z]+ \d+, \d{4}", "%B %d, %Y")):
        if match := re.search(pattern, " ".join(cell.split())):
            try:
                return datetime.strptime(match[0], layout).date()
            except ValueError:
                return None
    return None
