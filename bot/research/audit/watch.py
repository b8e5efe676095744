"""Notices a plug-in that fetches data for itself. It finds honest mistakes, and is no sandbox."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from bot.blend import is_plugin
from bot.decision.sources import data_path
from bot.paths import user_path
from bot.settings import Settings

DATA_FILES = (".parquet", ".pq", ".csv", ".tsv", ".txt", ".feather", ".pkl", ".xlsx", ".json")
NATIVE_READERS = ("pyarrow.parquet", "pyarrow.dataset", "polars")  # they open files unseen by Python
_active: list["Reads"] = []


class Reads:
    """What was read `inside` the market data, and `outside` it."""

    def __init__(self, settings: Settings) -> None:
        self.has_plugin = is_plugin(settings.strategy)
        self.inside: dict[str, None] = {}
        self.outside: dict[str, None] = {}
        self._data = _absolute(data_path(settings) or settings.home / "cache")
        expected = [settings.weights, settings.universe, *map(sysconfig.get_path, ("stdlib", "purelib"))]
        self._expected = [_absolute(path) for path in expected if path]

    def note(self, name: Any) -> None:
        if not isinstance(name, str | Path) or not name:
            return
        path = _absolute(name)
        if any(path.is_relative_to(other) for other in self._expected):
            return
        is_data_file = path.suffix.lower() in DATA_FILES
        if path.is_relative_to(self._data) and (is_data_file or path.is_dir()):
            self.inside[str(self._data)] = None
        elif is_data_file:
            self.outside[str(path)] = None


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
        elif event == "socket.connect":
            reads.outside["from the network"] = None


def _on_call(frame: FrameType, event: str, _: Any) -> None:
    if event == "call" and str(frame.f_globals.get("__name__")).startswith(NATIVE_READERS):
        for name in frame.f_locals.keys() & {"source", "path_or_paths"}:
            _active[-1].note(frame.f_locals[name])


def _absolute(path: str | Path) -> Path:
    return Path(os.path.realpath(user_path(path)))
