"""Why a past rebalance did or did not hold a stock, from what the ledger kept of it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bot.errors import UsageError, did_you_mean
from bot.ledger import find_portfolio
from bot.reports.status import describe_run
from bot.reports.why import built_in_name, explanation_of, is_excluded, rank_of, selection_of, why
from storage.errors import DataError
from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision, PartDecision
from storage.ledger.journal import Journal
from storage.ledger.records import Run
from storage.market.calendar import local_day
from storage.market.symbols import KNOWN, clean_symbol
from strategies.catalog import built_in

SIZING = ("top_n", "kelly_fraction", "max_weight", "fully_invested")


def explain_symbol(ledger: Ledger, typed: str, wanted: str | None, name: str | None = None) -> dict[str, Any]:
    """`wanted` is a run's id or day; by default, the last."""
    symbol = _symbol(typed)
    return explain_in_run(ledger, symbol, _find_run(ledger, wanted, name))


def explain_in_run(journal: Journal, typed: str, run: Run) -> dict[str, Any]:
    symbol, decision = _symbol(typed), journal.decision(run.id)
    assert decision
    described, names = describe_run(run, decision, journal.orders(run.id)), KNOWN.names(symbol)
    seen = {*decision.excluded, *decision.targets}.union(
        *(explanation_of(part, run.settings).symbols(selection_of(part)) for part in decision.parts)
    )
    symbol = next((name for name in names if name in seen), symbol)
    orders = [order for order in described["orders"] if order["symbol"] in names]
    return {
        "symbol": symbol,
        "run": run.id,
        **{key: described[key] for key in ("dry_run", "date", "as_of", "regime")},
        "parts": [_explain_part(symbol, part, decision, run) for part in decision.parts],
        "stages": _stages(symbol, decision, run),
        "target": decision.targets.get(symbol, 0.0),
        "excluded": is_excluded(symbol, run.settings),
        "hold": decision.hold,
        "skipped": run.skipped,
        "band": run.settings.get("band") or 0.0,
        "capital": run.capital,
        "orders": orders,
        "notes": [note for name, note in described["notes"].items() if name in names],
        "hint": "" if symbol in seen or orders else did_you_mean(symbol, seen).strip(),
    }


def _symbol(typed: str) -> str:
    if not (symbol := clean_symbol(typed)):
        raise UsageError(f"{typed[:40]!r} is not a symbol. Give a ticker, such as AAPL.")
    return symbol


def _stages(symbol: str, decision: Decision, run: Run) -> list[dict[str, Any]]:
    """The stock's weight as selected and after each stage, with the stage's setting."""
    return [
        {"stage": stage, "setting": run.settings.get(stage), "target": targets.get(symbol, 0.0)}
        for stage, targets in decision.stages.items()
        if not all(part.hold for part in decision.parts)  # a hold only carries the last ones along
    ]


def _find_run(ledger: Ledger, wanted: str | None, name: str | None) -> Run:
    if wanted and (found := ledger.run(wanted.strip().lower())):
        if found.kind != "rebalance":
            raise UsageError(f"Run {wanted} is a {found.kind}, which picks nothing. Name a rebalance.")
        return found
    portfolio = find_portfolio(ledger, name)
    runs = ledger.runs(portfolio.id if portfolio else None, kind="rebalance", last=None if wanted else 1)
    if not runs:
        raise UsageError("There has been no rebalance yet. Try `kellybot rebalance --dry-run` first.")
    for run in reversed(runs):
        if wanted in (None, str(run.session), str(local_day(run.started_at))):
            return run
    raise UsageError(f"There is no rebalance {wanted}. `kellybot history` lists their ids and days.")


def _explain_part(symbol: str, part: PartDecision, decision: Decision, run: Run) -> dict[str, Any]:
    reasons, probabilities = dict(part.reasons.get(symbol, {})), part.probabilities or {}
    features, votes = _take_table(reasons, "features"), _take_table(reasons, "votes")
    return {
        "name": part.name,
        "share": part.share,
        "picked": symbol in part.targets,
        "hold": part.hold,
        "why": why(symbol, part, decision, run.settings, _is_member(symbol, part, run)),
        "features": {name: _standing(value, name, part) for name, value in features.items()},
        "votes": votes,
        "probability": probabilities.get(symbol),
        "rank": rank_of(symbol, part),
        "scored": len(probabilities),
        "sizing": {name: run.settings.get(name) for name in SIZING} if probabilities else None,
        "stake": part.stakes.get(symbol),
        "weight": (part.weights or {}).get(symbol),
        "scale": part.scale,
        "target": part.targets.get(symbol, 0.0),
        "reasons": reasons,
        "fallback": part.fallback,
    }


def _is_member(symbol: str, part: PartDecision, run: Run) -> bool | None:
    """The ledger keeps no list of members, so only a fixed universe can say."""
    if symbol in explanation_of(part, run.settings).symbols(selection_of(part)):
        return True
    from bot.decision.universe import parse_universe  # it needs pandas, which is seldom worth the wait

    name = built_in_name(part, run.settings)
    with suppress(UsageError, DataError):  # a universe file may be gone
        text = run.settings["universe"] or (name and built_in(name).universe)
        if text and (universe := parse_universe(text)).fixed and not universe.is_dated:
            return not set(universe.fixed).isdisjoint(KNOWN.names(symbol))
    return None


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
    learned = {
        "logistic_weight": _learned(part, "logistic_weights", feature),
        "importance": _learned(part, "importances", feature),
    }
    return {"value": value, "rank": rank, "of": len(peers), **learned}


def _learned(part: PartDecision, table: str, feature: str) -> float | None:
    """What the models made of a feature. A plug-in may keep anything under these names."""
    found = part.details.get(table)
    value = found.get(feature) if isinstance(found, Mapping) else None
    return value if isinstance(value, int | float) else None
