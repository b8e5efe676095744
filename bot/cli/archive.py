"""Commands that copy the ledger: backup and restore."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli import options as opt
from bot.cli.output import confirm, print_json, say
from bot.errors import UsageError
from bot.home import LOCK_WAIT
from bot.paths import user_path
from bot.settings import Settings
from storage.ledger import backup as backups
from storage.ledger.backup import copy_ledger, ledger_files, timestamp
from storage.ledger.lock import hold_lock
from storage.ledger.revisions import refuse_newer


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


def _on_sqlite(assignments: list[str] | None, tool: str) -> Settings:
    settings = opt.settings_from(assignments)
    if settings.database_url:
        raise UsageError(f"The ledger is in PostgreSQL (KELLYBOT_DATABASE_URL). Use {tool} for it.")
    return settings
