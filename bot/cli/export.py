"""`kellybot export`: the record as CSV files."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, say
from bot.errors import UsageError
from bot.ledger import find_portfolio, open_ledger
from bot.paths import user_path
from bot.reports.export import export as write_files
from bot.settings import Settings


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
