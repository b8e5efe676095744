"""Why a past rebalance did or did not hold a stock, from what the ledger kept of it."""

from collections.abc import Mapping
from typing import Any

from sqlmodel import col

from bot.errors import UsageError, did_you_mean
from bot.research.reasons import why
from bot.status import describe_run
from storage.ledger.database import Ledger
from storage.ledger.records import Decision, PartDecision, Run
from storage.ledger.tables import RunRow
from storage.market.calendar import local_day
from storage.market.renames import spellings
from storage.market.symbols import clean_symbol

SIZING = ("top_n", "kelly_fraction", "max_weight", "fully_invested")


def explain_symbol(ledger: Ledger, typed: str, wanted: str | None) -> dict[str, Any]:
    if not (symbol := clean_symbol(typed)):
        raise UsageError(f"{typed[:40]!r} is not a symbol. Give a ticker, such as AAPL.")
    run = _find_run(ledger, wanted)
    decision = ledger.decision(run.id)
    assert decision
    described, names = describe_run(run, decision, ledger.orders(run.id)), spellings(symbol)
    seen = set(decision.excluded).union(*(_symbols(part) for part in decision.parts))
    symbol = next((name for name in names if name in seen), symbol)
    orders = [order for order in described["orders"] if order["symbol"] in names]
    return {
        "symbol": symbol,
        "run": run.id,
        **{key: described[key] for key in ("dry_run", "date", "as_of", "regime")},
        "parts": [_explain_part(symbol, part, decision, run) for part in decision.parts],
        "target": decision.targets.get(symbol, 0.0),
        "capital": run.capital,
        "orders": orders,
        "notes": [note for name, note in described["notes"].items() if name in names],
        "hint": "" if symbol in seen or orders else did_you_mean(symbol, seen).strip(),
    }


def _find_run(ledger: Ledger, wanted: str | None) -> Run:
    rebalances = RunRow.kind == "rebalance"
    if wanted and (found := ledger.runs(RunRow.id == wanted.strip().lower())):
        if found[0].kind != "rebalance":
            raise UsageError(f"Run {wanted} is a {found[0].kind}, which picks nothing. Name a rebalance.")
        return found[0]
    mine = (col(RunRow.account) == ledger.account()) | col(RunRow.dry_run)
    runs = ledger.runs(rebalances, mine, last=None if wanted else 1)
    if not runs:
        raise UsageError("There has been no rebalance yet. Try `kellybot rebalance --dry-run` first.")
    for run in reversed(runs):
        if wanted in (None, str(run.session), str(local_day(run.started_at))):
            return run
    raise UsageError(f"There is no rebalance {wanted}. `kellybot history` lists their ids and days.")


def _explain_part(symbol: str, part: PartDecision, decision: Decision, run: Run) -> dict[str, Any]:
    reasons, probabilities = dict(part.reasons.get(symbol, {})), part.probabilities or {}
    features, votes = _take_table(reasons, "features"), _take_table(reasons, "votes")
    # Sizing's order: ties go by symbol.
    ranked = sorted(probabilities, key=lambda name: (-probabilities[name], name))
    rank = ranked.index(symbol) + 1 if symbol in probabilities else None
    return {
        "name": part.name,
        "share": part.share,
        "picked": symbol in part.targets,
        "why": why(symbol, part, rank, decision, run.settings),
        "features": {name: _standing(value, name, part) for name, value in features.items()},
        "votes": votes,
        "probability": probabilities.get(symbol),
        "rank": rank,
        "scored": len(probabilities),
        "sizing": {name: run.settings.get(name) for name in SIZING} if probabilities else None,
        "stake": part.stakes.get(symbol),
        "weight": (part.weights or {}).get(symbol),
        "scale": part.scale,
        "target": part.targets.get(symbol, 0.0),
        "reasons": reasons,
        "fallback": part.fallback,
    }


def _take_table(reasons: dict[str, Any], name: str) -> dict[str, Any]:
    """A plug-in may keep anything under these names. Only numbers by name make a table."""
    table = reasons.get(name)
    if isinstance(table, Mapping) and all(isinstance(v, int | float | None) for v in table.values()):
        return dict(reasons.pop(name))
    return {}


def _standing(value: float | None, feature: str, part: PartDecision) -> dict[str, Any]:
    """Rank 1 is the highest value, among the stocks for which this feature was kept."""
    tables = (reasons.get("features") for reasons in part.reasons.values())
    peers = [t[feature] for t in tables if isinstance(t, Mapping) and isinstance(t.get(feature), int | float)]
    rank = None if value is None else 1 + sum(peer > value for peer in peers)
    return {"value": value, "rank": rank, "of": len(peers)}


def _symbols(part: PartDecision) -> set[str]:
    mapped = part.details["map"]["symbols"] if part.name == "replicate" and "map" in part.details else ()
    return {*(part.probabilities or ()), *(part.weights or ()), *part.reasons, *mapped}
