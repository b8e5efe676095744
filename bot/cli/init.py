"""`kellybot init`: a commented `.env`, made from the settings themselves, and example portfolios."""

import os
from datetime import time
from pathlib import Path
from typing import Any

from bot.cli.output import say
from bot.environment import variable
from bot.errors import UsageError
from bot.settings import PORTFOLIOS_FILE, Settings
from strategies.built_in_settings import BuiltInSettings

HEADER = """\
# Kellybot's settings. To change one, remove the # before its name; the defaults are shown.
# Write NAME=VALUE with no quotes, no spaces and no comment after it: Kellybot, systemd and Docker
# then all read the same. In a URL, write # as %23, $ as %24 and \\ as %5C.
"""
EXAMPLE_FILE = Path("portfolios.example.toml")
EXAMPLE = """\
# A table for each portfolio. Its keys are settings, and win over those in .env.
# Kellybot reads this file once it is named portfolios.toml.

[ensemble]
strategy = "ensemble"
# formerly = "main"     # takes over the record of the home's only portfolio so far

[half-kelly]
strategy = "ensemble"
kelly_fraction = 0.5

[equal-weight]
strategy = "equal"
cadence = "quarterly"
# broker = "alpaca"     # several may share one paper account
# starting_cash = 30000
"""
# Each heading stands before the first setting of its group.
HEADINGS = {
    "home": "What to trade, and where the record is kept",
    "broker": "The broker",
    "regime_scaling": "Sizing",
    "dry_run": "Trading",
    "slack_webhook_url": "Notices and the daemon",
}


def init() -> None:
    """Example: kellybot init"""
    write_env(Path(".env"))
    say("Wrote .env, which only you can read. Edit it, then run `kellybot doctor`.")
    if not EXAMPLE_FILE.exists():
        EXAMPLE_FILE.write_text(EXAMPLE, encoding="utf-8")
        say(f"To run several strategies side by side, edit {EXAMPLE_FILE} and rename it {PORTFOLIOS_FILE}.")


def env_text() -> str:
    strategies = list(BuiltInSettings.model_fields)
    headings, lines = HEADINGS | {strategies[0]: "The built-in strategies"}, [HEADER]
    for name in [*(name for name in Settings.model_fields if name not in strategies), *strategies]:
        field = Settings.model_fields[name]
        if name in headings:
            lines.append(f"## {headings[name]}\n")
        lines.append(f"# {field.description}\n#{variable(name)}={_spelt(field.default)}\n")
    return "\n".join(lines)


def write_env(path: Path) -> None:
    """Only its owner can read it, from the first moment: it is where the keys go."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise UsageError(f"{path} exists, and is left as it is. Edit it, or move it away first.") from None
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(env_text())


def _spelt(default: Any) -> str:
    if default is None or isinstance(default, Path):  # the default home differs by user
        return ""
    if isinstance(default, time):
        return f"{default:%H:%M}"
    return str(default).lower() if isinstance(default, bool) else str(default).removesuffix(".0")
