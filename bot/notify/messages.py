"""What a notice says. A run's is filled in from the ledger, as things stood when it was written."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from bot.formats import count, money, percent
from bot.logs import redact
from bot.reports.standing import NEW_YORK, benchmark_name, plain_pause
from bot.reports.why import why_with_facts
from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision
from storage.ledger.excerpts import Excerpts
from storage.ledger.records import LIVE_ORDERS, MAIN, Balance, Notice, OrderRecord, Run

PREFIXES = {"alert": "Kellybot alert", "recovery": "Kellybot recovered"}
CLOSE = timedelta(hours=16)  # after midnight in New York
DAY = timedelta(days=1)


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


def compose(notice: Notice, run: Run | None, ledger: Ledger) -> Message:
    title = _title(notice, ledger)
    if not run:
        is_digest = notice.id.startswith("digest-")  # any other line break is a name's or a broker's
        return Message(title, notice.text.splitlines() if is_digest else [notice.text])
    decision, notices = ledger.decision(run.id), Excerpts(ledger).notices_of(run.id)
    orders = _orders_of(notice, notices, ledger.orders(run.id))
    paragraphs = [
        "This is a preview: nothing was sent to the broker." if run.dry_run else "",
        plain_pause(notice.text),
        "" if (run.skipped or "") in notice.text else run.skipped or "",
        _regime(run, decision) if decision else "",
        *(f"Fallback: {part.fallback}" for part in (decision.parts if decision else ()) if part.fallback),
        _performance(notice, run, ledger),
    ]
    troubles = _troubles(run, decision, orders)
    is_whole = run.dry_run or (run.state == "done" and notice.id == (notices or [notice])[-1].id)
    reached = _reached(notice, run, orders, ledger) if is_whole else _filled(orders)
    weights = sorted(
        ((s, w) for s, w in run.targets.items() if w and s in reached), key=lambda item: -item[1]
    )
    sections = [
        Section("Would sell" if run.dry_run else "Sold", _trades("sell", run, orders, decision)),
        Section("Would buy" if run.dry_run else "Bought", _trades("buy", run, orders, decision)),
        Section("Skipped, cut or doubtful", list(troubles.items())),
        Section("New weights", [(symbol, percent(weight)) for symbol, weight in weights]),
    ]
    return Message(title, [*paragraphs, f"Run {run.id}."], sections)


def _title(notice: Notice, ledger: Ledger) -> str:
    """It names its portfolio, unless that is the only one and has no name of its own."""
    portfolio, prefix = ledger.portfolio(notice.portfolio), PREFIXES.get(notice.kind, "Kellybot")
    if portfolio and ledger.named().keys() != {MAIN}:
        return f"{prefix} [{portfolio.name}]: {notice.title}"
    return f"{prefix}: {notice.title}"


def _orders_of(notice: Notice, notices: Sequence[Notice], orders: list[OrderRecord]) -> list[OrderRecord]:
    """Those that it reports. A run that stops has a notice, and goes on later with a new plan."""
    untold = orders
    for each in notices or [notice]:
        plans = {order.plan_number for order in untold if order.sent_at < each.at}
        # A simulated clock may stand still from a plan's first order to its notice, and into the next.
        plans = plans or {order.plan_number for order in untold[:1] if order.sent_at == each.at}
        if each.id == notice.id:
            return [order for order in untold if order.plan_number in plans]
        untold = [order for order in untold if order.plan_number not in plans]
    return []


def _regime(run: Run, decision: Decision) -> str:
    stocks, invested = sum(map(bool, run.targets.values())), percent(sum(run.targets.values()))
    chance = decision.regime_probabilities.get(decision.regime or "")
    regime = f"{decision.regime} ({percent(chance)})" if decision.regime else "unknown"
    scale = min((part.scale for part in decision.parts if part.targets and not part.hold), default=1)
    scaled = f" It scaled positions by {scale:g}." if scale < 1 else ""
    targets = f"Targets: {count(stocks, 'stock')}, {invested} invested."
    return f"Regime: {regime}, on data to {decision.as_of}.{scaled} {targets}"


def _performance(notice: Notice, run: Run, ledger: Ledger) -> str:
    """To the last close before the notice, however late it is sent."""
    benchmark = benchmark_name(run.settings.get("benchmark", "SPY"))
    close = Excerpts(ledger).close_by(run.portfolio, (notice.at.astimezone(NEW_YORK) - CLOSE).date())
    if not close:
        return "" if run.dry_run else f"The record against {benchmark} starts at the first close."
    against = f" against {benchmark}'s {percent(close.benchmark - 1, signed=True)}" if close.benchmark else ""
    ours = percent(close.total_growth - 1, signed=True)
    return f"Return with dividends to {close.day}: {ours}{against}. Equity then {money(close.equity)}."


def _trades(
    side: str, run: Run, orders: Sequence[OrderRecord], decision: Decision | None
) -> list[tuple[str, str]]:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for trade in run.trades if run.dry_run else ():
        totals[trade.symbol] += trade.amount * (trade.side == side)
    for order in orders:
        totals[order.symbol] += order.filled_value * (order.side == side)
    filled = totals.keys() if run.dry_run else _filled(orders)
    return [
        (
            symbol,
            f"{money(value)}, {'to' if symbol in filled else 'short of'} "
            + percent(run.targets.get(symbol, 0))
            + (f". {why_with_facts(symbol, decision, run.settings)}" if decision else ""),
        )
        for symbol, value in sorted(totals.items(), key=lambda item: -item[1])
        if value
    ]


def _filled(orders: Iterable[OrderRecord]) -> set[str]:
    return {order.symbol for order in orders if order.status == "filled"}


def _reached(notice: Notice, run: Run, orders: Sequence[OrderRecord], ledger: Ledger) -> set[str]:
    """What a finished run left at its target: all that was held by that day's end, and met no trouble."""
    if run.skipped and not run.trades:
        return set()
    held = ledger.balances(run.account).get(run.portfolio, Balance())
    for entry in ledger.entries(run.account, notice.at.astimezone(NEW_YORK).date() + DAY):
        if entry.portfolio == run.portfolio:
            held.add(replace(entry, shares=-entry.shares))
    bought = {trade.symbol for trade in run.trades} if run.dry_run else _filled(orders)
    return (held.shares.keys() | bought) - run.notes.keys()


def _troubles(run: Run, decision: Decision | None, orders: Sequence[OrderRecord]) -> dict[str, str]:
    """By symbol, why it was not traded as planned, or what is doubtful about its data."""
    # A decision's warnings cover its whole universe.
    ours = {*(s for s, weight in run.targets.items() if weight), *(t.symbol for t in run.trades)}
    notes = {s: warning for s, warning in (decision.warnings if decision else {}).items() if s in ours}
    notes |= {s: note for s, note in run.notes.items() if not note.startswith("refused")}
    filled = _filled(orders)
    unfilled = [order for order in orders if order.symbol not in filled]
    endings = {o.symbol: f"its order ended as {o.status}" for o in unfilled}
    endings |= {o.symbol: "its order is still open" for o in unfilled if o.status in LIVE_ORDERS}
    endings |= {o.symbol: "it fills at this evening's price" for o in unfilled if o.status == "queued"}
    endings |= {o.symbol: f"refused: {o.refusal}" for o in unfilled if o.refusal}
    return notes | {s: "; ".join(filter(None, (ending, notes.get(s)))) for s, ending in endings.items()}
