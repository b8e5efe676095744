"""Options that several commands share, and how they become settings."""

from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.errors import UsageError

if TYPE_CHECKING:
    from bot.settings import Settings


def parse_day(text: str) -> date:
    try:
        return datetime.strptime(text.strip().replace("/", "-"), "%Y-%m-%d").date()
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is not a date. Write it as YYYY-MM-DD, such as 2024-06-03."
        ) from None


def day_option(name: str, help: str) -> Any:
    return typer.Option(name, help=help, parser=parse_day, metavar="DATE", show_default=False)


Data = Annotated[str | None, typer.Option("--data", help="yahoo, alpaca, or a file or folder of prices.")]
Strategy = Annotated[str | None, typer.Option("--strategy", help="A name, a blend, or file.py:Class.")]
Universe = Annotated[
    str | None, typer.Option("--universe", help="large50, sp500, all, a comma list or a file.")
]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change any setting; may be repeated.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Start = Annotated[date, day_option("--start", "First day.")]
End = Annotated[date, day_option("--end", "Last day.")]


def settings_from(assignments: list[str] | None = None, **flags: Any) -> "Settings":
    """Settings under `--set` and named flags (None if not given). Starts logging, with secrets hidden."""
    from bot.logs import start_logging
    from bot.settings import load_settings

    values = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not (equals and name.strip()):
            raise UsageError("--set takes NAME=VALUE, such as --set kelly_fraction=0.5.")
        values[name] = value.strip() or None
    settings = load_settings(values | {k: v for k, v in flags.items() if v not in (None, "")})
    start_logging(settings.log_level, settings.secrets())
    return settings
