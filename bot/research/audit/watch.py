"""Notices a plug-in that fetches data for itself. It finds honest mistakes, and is no sandbox."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from pickle import PicklingError
from types import FrameType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from bot.blend import is_plugin
from bot.decision.allocations import Allocation
from bot.decision.sources import data_path
from bot.paths import user_path
from bot.settings import Settings

CODE = (".py", ".pyc", ".so", ".pyd", ".nbi", ".nbc")  # the last two are numba's cache
# What libraries read about the machine. A user may keep files anywhere else, /etc included.
SYSTEM = (
    *("/proc", "/sys", "/dev/null", "/dev/random", "/dev/urandom"),
    *("/etc/localtime", "/etc/timezone", "/etc/os-release", "/etc/mime.types", "/usr/share/zoneinfo"),
)
NATIVE_READERS = ("pyarrow.parquet", "pyarrow.dataset", "pyarrow.feather", "polars")  # Python sees no open
OTHER_SOURCES = {
    "socket.connect": "from the network",
    "sqlite3.connect": "a database",
}
SMALL_TABLE = 100  # cells: a few parameters, and no history
_active: list[Reads] = []


class Reads:
    """What was read `inside` the market data, and `outside` it."""

    def __init__(self, settings: Settings) -> None:
        self.has_plugin = is_plugin(settings.strategy)
        self.inside: dict[str, None] = {}
        self.outside: dict[str, None] = {}
        data = (data_path(settings) or settings.home / "cache", settings.signals)
        self._data = [_absolute(path) for path in data if isinstance(path, Path)]
        libraries = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
        expected = (settings.weights, *(settings.universe or "").split(","), *libraries, *SYSTEM)
        self._expected = [_absolute(path) for path in expected if path]

    def note(self, name: Any) -> None:
        if not isinstance(name, str | Path) or not name:
            return
        path = _absolute(name)
        if path.suffix in CODE or not path.exists() or any(map(path.is_relative_to, self._expected)):
            return
        if data := next(filter(path.is_relative_to, self._data), None):
            self.inside[str(data)] = None
        else:
            self.outside[str(path)] = None

    def note_kept(self, allocations: Sequence[Allocation]) -> None:
        """A strategy from a notebook opens no file: it refers to a frame that is already there."""
        if self.has_plugin and not self.outside:
            finder = TableFinder(BytesIO())
            with suppress(PicklingError, TypeError):  # what cannot be pickled is no table
                finder.dump([a.strategy for a in allocations if a.name != "weights"])
            if finder.found:
                self.outside["a table of its own"] = None


class TableFinder(cloudpickle.Pickler):
    """Pickling visits all that an object refers to, down to the globals that its methods use."""

    found = False

    def persistent_id(self, value: Any) -> str | None:
        if not isinstance(value, pd.DataFrame | pd.Series | np.ndarray):
            return None
        self.found = self.found or value.size > SMALL_TABLE
        return "table"


@contextmanager
def watching(reads: Reads) -> Iterator[None]:
    if not reads.has_plugin:
        yield
        return
    _install_hook()
    profiler = sys.getprofile()
    _active.append(reads)
    sys.setprofile(_on_call)
    try:
        yield
    finally:
        sys.setprofile(profiler)
        _active.remove(reads)


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)  # Python cannot remove one, so it idles while nothing is watched


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    for reads in _active:
        if event == "open" and not arguments[2] & os.O_WRONLY:
            reads.note(arguments[0])
        elif event in OTHER_SOURCES:
            reads.outside[OTHER_SOURCES[event]] = None


def _on_call(frame: FrameType, event: str, _: Any) -> None:
    if event == "call" and str(frame.f_globals.get("__name__")).startswith(NATIVE_READERS):
        for name in {"source", "path_or_paths"}.intersection(frame.f_locals):
            _active[-1].note(frame.f_locals[name])


def _absolute(path: str | Path) -> Path:
    return Path(os.path.realpath(user_path(path)))
