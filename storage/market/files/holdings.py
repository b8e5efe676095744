"""Finds the stocks in a fund's holdings or a broker's positions, among preambles, cash, sums and notices."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from storage.market.files.sheet import Header, Sheet, Titles, find_headers, locate, plain, split
from storage.market.symbols import clean_symbol

SYMBOL: Titles = {
    "symbol": (
        *("symbol", "symbols", "ticker", "tickers", "tickersymbol", "holdingticker", "stockticker"),
        *("securitysymbol", "stocksymbol", "actsymbol", "instrument", "financialinstrument"),
        *("stock", "stocks", "asset", "code"),
    )
}
ABOUT: Titles = {
    "name": ("name", "description", "securitydescription", "securityname", "security", "holding", "company"),
    "kind": ("assetclass", "securitytype", "assettype", "assetcategory"),
    "currency": ("marketcurrency", "localcurrency", "currency"),
}
CASH = re.compile(
    r"(?i)^(\$?cash|usd|us dollars?|pending activity)$|\*\*$|cash(_| (and|&|collateral|equiv|sweep))"
    r"|(usd|dollar) cash|money market"
)
SUMS = re.compile(r"(?i)^((account|grand|portfolio|positions) )?totals?:?$")
NOT_STOCK = re.compile(r"(?i)future|option|forward|swap|^fx$|^bond|fixed income|crypto")


@dataclass(frozen=True)
class Holdings:
    """What each row of a table is."""

    stock: np.ndarray
    counted: np.ndarray  # all but sums, titles and notices
    left_out: list[str]  # neither a US stock nor cash


def find_table(text: str, accept: Callable[[list[str]], bool]) -> tuple[Header, str] | None:
    """The first header with tickers under it, and the text up to any later table."""
    headers = list(find_headers(text, accept))
    if not headers:
        return None
    lines = text.split("\n")
    filled = (
        header
        for header, after in pairwise(headers)
        if any(_has_ticker(line, header) for line in lines[header.line : after.line - 1])
    )
    header = next(filled, headers[-1])
    others = (
        number
        for number in range(header.line, len(lines))
        if not lines[number - 1].strip(" ,;\t") and _starts_another(lines[number], header)
    )
    return header, "\n".join(lines[: next(others, None)])


def without_notices(text: str, header: Header) -> str:
    """Less the prose below the last row, whose commas and quotes would break the table."""
    lines = text.split("\n")
    end = len(lines)
    while end > header.line and not _is_row(lines[end - 1], header):
        end -= 1
    open_quote = "".join(lines[header.line : end]).count('"') % 2  # the last row runs over several lines
    return text if open_quote else "\n".join(lines[:end])


def sort_rows(sheet: Sheet, position: int) -> Holdings:
    about = {name: sheet.column(at).to_pylist() for name, at in locate(sheet.header, ABOUT).items()}
    stock, counted, left_out = [], [], []
    firsts = sheet.column(0).to_pylist()
    filled = np.sum([np.asarray(column) != "" for column in sheet.cells.columns], axis=0)
    for row, text in enumerate(sheet.column(position).to_pylist()):
        name, kind, currency = (about[key][row] if key in about else "" for key in ABOUT)
        symbol = clean_symbol(text) if re.search("[A-Za-z]", text) and not re.search(r"\d{4}", text) else None
        labels = [text] if symbol else [text, name, firsts[row]]
        is_sum = any(map(SUMS.match, labels)) or text == sheet.header[position]
        is_notice = filled[row] == 1 and (not symbol or (text.istitle() and not text.isupper()))
        # CASH and USD are tickers too, of a bank and a fund that have names of their own.
        named = text in ("CASH", "USD") and len(name) > 2 and not re.search("(?i)cash|dollar", name)
        is_cash = bool(re.search("(?i)cash|money market", kind) or (CASH.search(text) and not named))
        is_cash |= not symbol and bool(CASH.search(name))
        foreign = len(currency) == 3 and currency.upper() not in ("USD", "N/A")
        counted.append(not (is_sum or is_notice))
        stock.append(counted[-1] and bool(symbol) and not (is_cash or foreign or NOT_STOCK.search(kind)))
        if counted[-1] and not stock[-1] and not is_cash:
            left_out.append((text if re.search(r"\w", text) else name or f"line {sheet.lines[row]}")[:40])
    return Holdings(np.array(stock, dtype=bool), np.array(counted, dtype=bool), left_out)


def _has_ticker(line: str, header: Header) -> bool:
    position, row = locate(header.titles, SYMBOL)["symbol"], split(line, header.separator)
    cell = row[position] if position < len(row) else ""
    return (cell.isupper() or cell.islower()) and clean_symbol(cell) is not None


def _is_row(line: str, header: Header) -> bool:
    row = split(line, header.separator)
    numbered = len(row) >= len(header.titles) and any(
        re.fullmatch(r"[-$(]*\d[\d,.]*[%)]?", cell) for cell in row
    )
    return (numbered and not any(row[len(header.titles) :])) or _has_ticker(line, header)


def _starts_another(line: str, header: Header) -> bool:
    titles = split(line, header.separator)
    return (
        titles != header.titles and len(titles) > 1 and bool({"symbol", "ticker"} & set(map(plain, titles)))
    )
