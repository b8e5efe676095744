"""What a backtest could not hold, or not in full, and when."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bot.decision.allocations import Allocation
from bot.decision.decider import HOLDING
from bot.formats import count, percent
from storage.ledger.decisions import Decision
from storage.ledger.records import Run
from storage.wording import some

CUT = (
    "buy cut",
    "not bought:",
    "refused:",
)  # how a run's notes begin when a guard or the broker stopped a buy
NAMED = 5
Entry = dict[str, Any]


def unheld(rebalances: Iterable[tuple[Run, Decision]], allocations: Sequence[Allocation]) -> list[Entry]:
    """An entry for each symbol and kind: `data`, `cut` or `unlisted`. The most wanted come first."""
    entries: dict[tuple[str, str], Entry] = {}
    left_out = {name: "no US stock" for allocation in allocations for name in allocation.universe.left_out}
    for run, decision in rebalances:
        frozen = {symbol: why for symbol, why in decision.excluded.items() if why != HOLDING}
        cut = {s: why for s, why in run.notes.items() if why.startswith(CUT) and s not in decision.excluded}
        for kind, reasons in (("data", frozen), ("cut", cut), ("unlisted", left_out)):
            for symbol, why in reasons.items():
                day = run.started_at.date()
                first = {
                    "symbol": symbol,
                    "kind": kind,
                    "why": why,
                    "first": day,
                    "rebalances": 0,
                    "target": 0.0,
                }
                entry = entries.setdefault((symbol, kind), first)
                entry["last"], entry["rebalances"] = day, entry["rebalances"] + 1
                entry["target"] = max(entry["target"], decision.targets.get(symbol, 0.0))
    return sorted(
        entries.values(), key=lambda entry: (-entry["target"] * entry["rebalances"], -entry["rebalances"])
    )


def missed_targets(entries: Sequence[Entry]) -> list[str]:
    """A line for each of the first few that the strategy wanted, and one for the rest."""
    wanted = [entry for entry in entries if entry["target"]]
    lines = [
        f"{entry['symbol']}, with a target of {percent(entry['target'])}, could not be "
        f"{'bought in full' if entry['kind'] == 'cut' else 'traded'} at {_when(entry)}: {entry['why']}."
        for entry in wanted[:NAMED]
    ]
    if rest := wanted[NAMED:]:
        lines.append(f"Nor could {some(entry['symbol'] for entry in rest)}.")
    return lines


def passed_over(entries: Sequence[Entry]) -> list[str]:
    """The members that the strategy could not choose, and the rows of its file that are none."""
    lines = []
    if members := [entry for entry in entries if entry["kind"] == "data" and not entry["target"]]:
        named = some((f"{entry['symbol']} ({_days(entry)})" for entry in members), 2 * NAMED)
        lines.append(f"Left out for want of sound prices: {named}.")
    if rows := [entry["symbol"] for entry in entries if entry["kind"] == "unlisted"]:
        lines.append(f"Left out as not US stocks: {some(rows, 2 * NAMED)}.")
    return lines


def _when(entry: Mapping[str, Any]) -> str:
    return f"{count(entry['rebalances'], 'rebalance')}, {_days(entry)}"


def _days(entry: Mapping[str, Any]) -> str:
    return (
        f"on {entry['first']}" if entry["first"] == entry["last"] else f"{entry['first']} to {entry['last']}"
    )
