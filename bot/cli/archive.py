"""Commands that copy the record: backup, restore and export."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import confirm, print_json, say
from bot.errors import UsageError
from bot.home import LOCK_WAIT
from bot.ledger import find_portfolio, open_ledger
from bot.paths import user_path
from bot.reports.export import export as write_files
from bot.settings import Settings
from storage.ledger import backup as backups
from storage.ledger.backup import copy_ledger, ledger_files, timestamp
from storage.ledger.engine import refuse_newer
from storage.ledger.lock import hold_lock


def backup(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A new file, or a folder for a dated one.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot backup ~/backups/"""
    files = ledger_files(_on_sqlite(assignments, "pg_dump").home.resolve())
    target = user_path(path).resolve()
    if target.is_dir() or path.endswith("/"):
        target /= f"kellybot-{timestamp()}.db"
    if target in files:
        raise UsageError(f"{target} is the ledger itself. Choose another place.")
    if target.exists() and not (force and target.is_file()):
        raise UsageError(f"{target} exists. Choose another name, or add --force to replace a file.")
    copy_ledger(files[0], target)
    if as_json:
        print_json({"path": str(target), "bytes": target.stat().st_size})
    else:
        say(f"Backed up the ledger to {target}")


def restore(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A backup file.")],
    yes: opt.Yes = False,
    assignments: opt.Set = None,
) -> None:
    """The ledger that was there is kept in the home's backups folder.

    Example: kellybot restore ~/backups/kellybot.db
    """
    home, path = _on_sqlite(assignments, "pg_restore").home, user_path(path)
    refuse_newer(backups.verify(path))
    if not yes:
        confirm(f"Replace the ledger in {home}?")
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    with hold_lock(home / "daemon.lock"), hold_lock(home / "trading.lock", LOCK_WAIT):
        replaced = backups.restore(path, home)
    say("Restored. If the bot has traded at Alpaca since that backup, it halts until `kellybot adopt`.")
    if replaced:
        say(f"The ledger that was there is in {replaced}")


@with_settings()
def export(
    settings: Settings,
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where the files go.")] = Path(),
    account: opt.Account = None,
    portfolio: opt.Portfolio = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot export records/"""
    if folder.is_file() or (folder.suffix.lower() == ".csv" and not folder.is_dir()):
        raise UsageError(f"Give a folder, not the file {folder}: the export is three CSV files.")
    with open_ledger(settings) as ledger:
        found = find_portfolio(ledger, portfolio, account)
        written = write_files(ledger, found.id if found else "", user_path(folder))
    if as_json:
        print_json({path.stem: {"path": str(path), "rows": rows} for path, rows in written.items()})
    else:
        for path, rows in written.items():
            say(f"Wrote {rows} rows to {path}")


def _on_sqlite(assignments: list[str] | None, tool: str) -> Settings:
    settings = opt.settings_from(assignments)
    if settings.database_url:
        raise UsageError(f"The ledger is in PostgreSQL (KELLYBOT_DATABASE_URL). Use {tool} for it.")
    return settings
