"""The formats that a ledger may have. Reading them imports no database library."""

from pathlib import Path

from storage.errors import WrongLedger

MIGRATIONS = Path(__file__).parent / "migrations"


def refuse_newer(revision: str | None) -> None:
    if revision not in (None, *revisions()):
        raise WrongLedger("The ledger was written by a newer Kellybot. Upgrade Kellybot to open it.")


def revisions() -> list[str]:
    """Read from the file names, which spares every command Alembic's import time."""
    return sorted(path.name.split("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
