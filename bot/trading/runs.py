"""A run's states, and the moves between them."""

from typing import Any

from msgspec.structs import replace

from storage.ledger.records import Run, RunState

WORKING = ("selling", "buying")
_STOPS = {"partial", "paused", "halted"}
# A run that has stopped is planned again, toward the same targets, and starts with its sales.
TRANSITIONS: dict[str, set[str]] = {
    "planned": {"selling", "superseded"},
    "selling": {"selling", "buying", "done", "superseded", *_STOPS},
    "buying": {"selling", "done", "superseded", *_STOPS},
    "partial": {"selling", "done", "superseded"},
    "paused": {"selling", "superseded"},
    "halted": {"selling", "superseded"},
    "done": set(),
    "superseded": set(),
}


def moved(run: Run, state: RunState, **changes: Any) -> Run:
    assert state in TRANSITIONS[run.state], f"run {run.id}: {run.state} to {state}"
    return replace(run, state=state, **changes)
