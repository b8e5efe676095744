"""What a notice says. A run's notice is filled in from the ledger: regime, trades, reasons and returns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from bot.formats import money, percent
from bot.logs import redact
from bot.reports.status import describe_run, read_status
from bot.reports.why import why_with_facts
from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision
from storage.ledger.records import Notice, OrderRecord, Run

PREFIXES = {"alert": "Kellybot alert", "recovery": "Kellybot recovered"}


def one_line(text: str) -> str:
    """No name or broker's message can start a line, or a mail header, of its own."""
    return " ".join("".join(c if c.isprintable() else " " for c in redact(text)).split())


@dataclass
class Section:
    heading: str
    rows: Sequence[tuple[str, str]]  # a symbol, and what there is to say of it

    def __post_init__(self) -> None:
        self.rows = [(one_line(symbol), one_line(text)) for symbol, text in self.rows]


@dataclass
class Message:
    title: str
    paragraphs: Sequence[str] = ()
    sections: Sequence[Section] = ()

    def __post_init__(self) -> None:
        self.title = one_line(self.title)
        self.paragraphs = [one_line(paragraph) for paragraph in self.paragraphs if paragraph]
        self.sections = [section for section in self.sections if section.rows]

    def text(self) -> str:
        blocks = [
            "\n".join([section.heading, *(f"- {symbol}: {text}" for symbol, text in section.rows)])
            for section in self.sections
        ]
        return "\n\n".join(["\n".join(self.paragraphs), *blocks]).strip()

    def html(self) -> str:
        from bot.reports.page import render

        return render("email.html", message=self)


def plain_message(notice: Notice) -> Message:
    return Message(f"{PREFIXES.get(notice.kind, 'Kellybot')}: {notice.title}", [notice.text])


def compose(notice: Notice, run: Run | None, ledger: Ledger) -> Message:
    message = plain_message(notice)
    if not run:
        return message
    decision, orders = ledger.decision(run.id), ledger.orders(run.id)
    described = describe_run(run, decision, orders)
    paragraphs = [
        "This is a preview: nothing was sent to the broker." if run.dry_run else "",
        notice.text,
        "" if (run.skipped or "") in notice.text else run.skipped or "",
        _regime(run, decision) if decision else "",
        *(f"Fallback: {fallback}" for fallback in described["fallbacks"]),
        _performance(read_status(ledger, run.portfolio), run.settings.get("benchmark", "SPY")),
    ]
    headings = ("Would sell", "Would buy") if run.dry_run else ("Sold", "Bought")
    weights = sorted(((s, w) for s, w in run.targets.items() if w), key=lambda item: -item[1])
    # A decision's warnings cover its whole universe.
    ours = {*dict(weights), *run.notes, *(order["symbol"] for order in described["orders"])}
    notes = {symbol: note for symbol, note in described["notes"].items() if symbol in ours}
    idle = run.skipped and not described["orders"]
    sections = [
        Section(headings[0], _trades(described["orders"], "sell", run, decision)),
        Section(headings[1], _trades(described["orders"], "buy", run, decision)),
        Section("Skipped, cut or doubtful", list((_refusals(orders) | notes).items())),
        Section("New weights", [(symbol, percent(weight)) for symbol, weight in weights if not idle]),
    ]
    return Message(message.title, [*paragraphs, f"Run {run.id}."], sections)


def _regime(run: Run, decision: Decision) -> str:
    count, invested = sum(map(bool, run.targets.values())), percent(sum(run.targets.values()))
    chance = decision.regime_probabilities.get(decision.regime or "")
    regime = f"{decision.regime} ({percent(chance)})" if decision.regime else "unknown"
    scale = min((part.scale for part in decision.parts if part.targets and not part.hold), default=1)
    scaled = f" It scaled positions by {scale:g}." if scale < 1 else ""
    targets = f"Targets: {count} stocks, {invested} invested."
    return f"Regime: {regime}, on data to {decision.as_of}.{scaled} {targets}"


def _performance(status: dict[str, Any], benchmark: str) -> str:
    if not status["account"]:
        return ""
    equity = f"Equity {money(status['equity'])}."
    if not status["valued_on"]:
        return f"{equity} The record against {benchmark} starts at the first close."
    ours, theirs = (
        percent(status[key], signed=True) for key in ("return_with_dividends", "benchmark_return")
    )
    against = "" if status["benchmark_return"] is None else f" against {benchmark}'s {theirs}"
    return f"{equity} Return with dividends to {status['valued_on']}: {ours}{against}."


def _trades(
    orders: Iterable[dict[str, Any]], side: str, run: Run, decision: Decision | None
) -> list[tuple[str, str]]:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for order in orders:
        if order["side"] == side and order["value"]:
            totals[order["symbol"]] += order["value"]
    return [
        (
            symbol,
            f"{money(value)}, to {percent(run.targets.get(symbol, 0))}"
            + (f". {why_with_facts(symbol, decision, run.settings)}" if decision else ""),
        )
        for symbol, value in sorted(totals.items(), key=lambda item: -item[1])
    ]


def _refusals(orders: Iterable[OrderRecord]) -> dict[str, str]:
    latest = {order.symbol: order for order in orders}
    return {symbol: f"refused: {order.refusal}" for symbol, order in latest.items() if order.refusal}
