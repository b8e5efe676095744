"""Reads settings, as text, from the environment and `.env`."""

import os
from collections.abc import Collection
from difflib import get_close_matches
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream

from bot.errors import UsageError
from bot.paths import exists
from storage.errors import DataError
from storage.text import read_text

PREFIX = "KELLYBOT_"
ENV_FILE = Path(".env")
ENV_LIMIT_MB = 1


def variable(name: str) -> str:
    """The environment variable of a setting."""
    return name.upper() if name.startswith("apca_") else PREFIX + name.upper()


def setting_name(text: str) -> str:
    """The setting that a flag or variable means: `KELLYBOT_TOP_N`, `top-n` and `top_n` are one."""
    return text.strip().lower().replace("-", "_").removeprefix(PREFIX.lower())


def read_variables(known: Collection[str], env_file: Path = ENV_FILE) -> dict[str, str]:
    """Non-empty values by setting name, the environment's over the file's. Other tools' are left alone."""
    variables, values = [variable(name) for name in known], {}
    for key, value in (*_read_env_file(env_file).items(), *os.environ.items()):
        key = key.upper()
        if key.startswith(PREFIX) or key in variables:
            if value.strip():
                values[setting_name(key)] = value.strip()
        # A slip in the prefix must not turn a dry run into a real one.
        elif key.startswith("K") and (meant := get_close_matches(key, variables, n=1, cutoff=0.9)):
            raise UsageError(f"There is no setting {key}. Did you mean {meant[0]}?")
    return values


def _read_env_file(path: Path) -> dict[str, str]:
    if not (exists(path) and path.is_file()):
        return {}
    try:
        text = read_text(path, ENV_LIMIT_MB)
    except DataError as error:
        raise UsageError(str(error)) from None
    variables = {}
    for binding in parse_stream(StringIO(text)):
        if binding.error or (binding.key and binding.value is None):
            found, line = binding.original  # it starts with any blank lines above
            line += found[: len(found) - len(found.lstrip())].count("\n")
            raise UsageError(f"{path}, line {line}: expected NAME=VALUE or a # comment.")
        if binding.key:
            variables[binding.key] = binding.value or ""
    return variables
