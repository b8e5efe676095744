"""The portfolios that a home runs: those that `portfolios.toml` declares, or else `main` alone."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bot.blend import is_plugin
from bot.environment import read_variables, setting_name
from bot.errors import UsageError, did_you_mean
from bot.settings import Settings, load_settings, validated
from storage.errors import DataError
from storage.ledger.records import MAIN
from storage.text import read_text

MOST_PORTFOLIOS = 100
LIMIT_MB = 1
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
# These are the whole home's, so no table may set them.
OF_THE_HOME = re.compile(
    r"home|database_url|portfolios|job_deadline|log_level|contact|(http|apca)_.*|.*_urls?"
)
PATHS = ("data", "universe", "weights", "signals", "strategy")


@dataclass(frozen=True)
class Roster:
    """The home's settings, and those of each portfolio that a command is to act on."""

    settings: Settings
    portfolios: dict[str, Settings]
    declared: dict[str, str] = field(default_factory=dict)  # every name in the file, with its former one
    flags: Mapping[str, Any] = field(default_factory=dict)
    is_whole: bool = True  # then it stands for the retired portfolios too

    def only(self, *names: str) -> Roster:
        for name in names:
            if name not in self.portfolios:
                raise UsageError(
                    f"There is no portfolio {name} to trade. There are: {', '.join(self.portfolios)}."
                    + did_you_mean(name, self.portfolios)
                )
        return replace(self, portfolios={name: self.portfolios[name] for name in names}, is_whole=False)

    def chosen(self, name: str | None) -> Roster:
        """What `--portfolio` leaves."""
        return self.only(name.lower()) if name else self

    def changed(self, **changes: Any) -> Roster:
        portfolios = {name: settings.replace(**changes) for name, settings in self.portfolios.items()}
        return replace(
            self,
            settings=self.settings.replace(**changes),
            portfolios=portfolios,
            flags={**self.flags, **changes},
        )

    def still_declares(self, name: str) -> bool:
        """Whether the file has that portfolio now. One that cannot be read takes none out."""
        try:
            return not self.settings.portfolios or name in _read_tables(self.settings.portfolios)
        except UsageError, OSError:
            return True

    def reread(self) -> Roster:
        """With the portfolios that the file has now."""
        if not self.declared:
            return self
        fresh = load_roster({**self.flags, "portfolios": self.settings.portfolios})
        return replace(fresh, settings=self.settings) if self.is_whole else fresh.only(*self.portfolios)


def load_roster(flags: Mapping[str, Any] | None = None) -> Roster:
    """Flags come first, then a portfolio's table, the environment and `.env`."""
    flags = {setting_name(name): value for name, value in (flags or {}).items() if value is not None}
    settings = load_settings({name: flags[name] for name in flags.keys() & Settings.model_fields.keys()})
    if not settings.portfolios:
        if not flags.keys() <= Settings.model_fields.keys():  # a plug-in's own, or a slip
            settings = load_settings(flags)
        return Roster(settings, {MAIN: settings}, flags=flags)
    tables, variables = _read_tables(settings.portfolios), read_variables(Settings.model_fields)
    declared = {name: str(table.pop("formerly", "")).strip().lower() for name, table in tables.items()}
    formers = [former for former in declared.values() if former]
    if twice := [former for former in formers if former in declared or formers.count(former) > 1]:
        raise UsageError(f"{settings.portfolios}: two portfolios claim the record of {twice[0]}.")
    values = {
        name: variables | table | flags | {"portfolios": settings.portfolios}
        for name, table in tables.items()
    }
    portfolios, has_plugin = {}, any(is_plugin(own.get("strategy")) for own in values.values())
    for name, own in values.items():
        if has_plugin and not is_plugin(own.get("strategy")):  # a plug-in's settings may be given to all
            own = {k: v for k, v in own.items() if k in Settings.model_fields or k in tables[name]}
        try:
            portfolios[name] = validated(own)
        except UsageError as error:
            raise UsageError(f"{settings.portfolios}, [{name}]: {error}") from None
    return Roster(settings, portfolios, declared, flags)


def _read_tables(file: Path) -> dict[str, dict[str, Any]]:
    try:
        found = tomllib.loads(read_text(file, LIMIT_MB))
    except DataError as error:
        raise UsageError(str(error)) from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f'{file} is not valid TOML: {error}. Text needs quotes, as in strategy = "equal".'
        ) from None
    if not 1 <= len(found) <= MOST_PORTFOLIOS:
        raise UsageError(
            f"{file} declares {len(found)} portfolios, and should have from 1 to {MOST_PORTFOLIOS}. "
            "Each begins with its name in brackets, such as [momentum]."
        )
    tables: dict[str, dict[str, Any]] = {}
    for title, table in found.items():
        if not isinstance(table, dict):
            raise UsageError(f"{file}: {title} is outside any [portfolio]. Settings for all go in .env.")
        if not NAME.fullmatch(name := title.lower()) or name in tables:
            raise UsageError(
                f"{file}: [{title}] needs a name of its own, of up to 40 letters, digits, - and _."
            )
        tables[name] = {setting_name(key): value for key, value in table.items()}
        if shared := list(filter(OF_THE_HOME.fullmatch, tables[name])):
            raise UsageError(
                f"{file}, [{name}]: {shared[0]} is one setting for all portfolios. Put it in .env."
            )
        for key in tables[name].keys() & PATHS:
            tables[name][key] = _beside(file.parent, tables[name][key])
    return tables


def _beside(folder: Path, value: Any) -> Any:
    """A file that a table names is looked for next to the portfolios file, before the working folder."""
    if not isinstance(value, str) or folder == Path():
        return value

    def located(part: str) -> str:
        file = part.strip().split(":")[0]
        return str(folder / part.strip()) if file and (folder / file).exists() else part

    return ",".join(map(located, value.split(",")))
