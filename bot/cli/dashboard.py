"""`kellybot dashboard`: the page as a file, for a home whose daemon is not running, or a replay."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import with_settings
from bot.cli.output import write
from bot.errors import UsageError
from bot.ledger import open_ledger
from bot.paths import user_path
from bot.reports.dashboard import write_dashboard
from bot.reports.status import declared_in
from bot.settings import Settings


@with_settings()
def dashboard(
    settings: Settings,
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="Where to write it.")] = Path(
        "dashboard.html"
    ),
) -> None:
    """Example: kellybot dashboard replay.html"""
    if (path := user_path(file)).suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"The dashboard is a web page, so its name should end in .html, unlike {file}.")
    with open_ledger(settings) as ledger:
        write_dashboard(path, ledger, declared=declared_in(settings) if settings.portfolios else {})
    write(f"Open it in a browser:\n  {path.resolve()}")
