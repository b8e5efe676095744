"""Options that several commands share, and how they become settings."""

from collections.abc import Callable
from datetime import date, datetime
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from bot.errors import UsageError
from bot.logs import start_logging
from bot.portfolios import Roster, load_roster
from bot.settings import Settings, load_settings

Data = Annotated[str | None, typer.Option("--data", help="yahoo, alpaca, or a file or folder of prices.")]
Strategy = Annotated[str | None, typer.Option("--strategy", help="A name, a blend, or file.py:Class.")]
Universe = Annotated[
    str | None, typer.Option("--universe", help="large50, sp500, all, a comma list or a file.")
]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change any setting; may be repeated.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Account = Annotated[
    str | None, typer.Option("--account", help="An earlier account, in place of the last used.")
]
Portfolio = Annotated[str | None, typer.Option("--portfolio", metavar="NAME", help="Only this portfolio.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def parse_day(text: str) -> date:
    try:
        return datetime.strptime(text.strip().replace("/", "-"), "%Y-%m-%d").date()
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is not a date. Write it as YYYY-MM-DD, such as 2024-06-03."
        ) from None


def day_option(name: str, help: str) -> Any:
    return typer.Option(name, help=help, parser=parse_day, metavar="DATE", show_default=False)


Start = Annotated[date, day_option("--start", "First day.")]
End = Annotated[date, day_option("--end", "Last day.")]


def settings_from(
    assignments: list[str] | None = None, portfolio: str | None = None, **flags: Any
) -> Settings:
    """Settings under `--set` and named flags (None if not given). Starts logging, with secrets hidden."""
    if portfolio:
        return roster_from(assignments, **flags).chosen(portfolio).portfolios[portfolio.lower()]
    settings = load_settings(_flags(assignments, flags))
    start_logging(settings.log_level, settings.secrets())
    return settings


def roster_from(assignments: list[str] | None = None, **flags: Any) -> Roster:
    """Like `settings_from`, for a command that trades."""
    roster = load_roster(_flags(assignments, flags))
    start_logging(roster.settings.log_level, roster.settings.secrets())
    return roster


def _flags(assignments: list[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not (equals and name.strip()):
            raise UsageError("--set takes NAME=VALUE, such as --set kelly_fraction=0.5.")
        values[name] = value.strip() or None
    return values | {k: v for k, v in flags.items() if v not in (None, "")}


def with_settings(*flags: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command `--set` and the named flags, and hands it the Settings or the Roster that they make."""
    kinds = {
        "data": Data,
        "strategy": Strategy,
        "universe": Universe,
        "portfolio": Portfolio,
        "assignments": Set,
    }

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def run(assignments: list[str] | None, **given: Any) -> None:
            command(load(assignments, **{flag: given.pop(flag) for flag in flags}), **given)

        first, *own = signature(command).parameters.values()
        load = roster_from if first.annotation is Roster else settings_from
        more = [
            Parameter(n, Parameter.KEYWORD_ONLY, default=None, annotation=kinds[n])
            for n in (*flags, "assignments")
        ]
        run.__doc__, run.__name__, run.__dict__["__signature__"] = (
            command.__doc__,
            command.__name__,
            Signature([*own, *more]),
        )
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *more)}
        return run

    return decorate
