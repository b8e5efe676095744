"""Loads a user's strategy from `file.py:Class`, with the modules that it imports from its own folder."""

import inspect
import runpy
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, TypeGuard

import cloudpickle

import strategies
from bot.errors import UsageError
from bot.paths import user_path
from strategies.base import Strategy

_helpers: dict[str, ModuleType] = {}  # what the last plug-in imported from its folder
_searched: list[tuple[list[str], str]] = []  # the search paths that its folder was added to


def load_plugin(reference: str) -> tuple[type[Strategy], tuple[Path, ...]]:
    """The class, and its files: its own, then its helpers'."""
    file, _, name = reference.rpartition(":")
    path = user_path(file)
    if not path.is_file():
        raise UsageError(f"There is no strategy file at {path}.")
    folder, before = _search_beside(path), set(sys.modules)
    try:
        kind = runpy.run_path(str(path), run_name=f"kellybot_plugin_{path.stem}").get(name)
    except (Exception, SystemExit) as error:
        raise UsageError(f"{path} does not load: {type(error).__name__}: {error}") from error
    finally:
        _helpers.update({n: sys.modules[n] for n in sys.modules.keys() - before if _is_helper(n, folder)})
    if not is_strategy_class(kind):
        raise UsageError(
            f"{path} has no class {name} that extends strategies.base.Strategy and defines select."
        )
    for module in _helpers.values():
        cloudpickle.register_pickle_by_value(module)  # a sweep's workers cannot import it
    return kind, (path, *sorted(Path(str(module.__file__)) for module in _helpers.values()))


def is_strategy_class(kind: Any) -> TypeGuard[type[Strategy]]:
    return isinstance(kind, type) and issubclass(kind, Strategy) and not inspect.isabstract(kind)


def _search_beside(path: Path) -> Path:
    """Make the file's folder importable in place of the last plug-in's, whose helpers may share names."""
    while _helpers:
        name, module = _helpers.popitem()
        sys.modules.pop(name, None)
        parent, _, child = name.rpartition(".")
        if parent in sys.modules and getattr(sys.modules[parent], child, None) is module:
            delattr(sys.modules[parent], child)
    while _searched:
        search, entry = _searched.pop()
        search[:] = [other for other in search if other != entry]
    folder = path.resolve().parent
    own = folder if folder.name == strategies.__name__ else folder / strategies.__name__
    # Last, so that a file such as random.py hides nothing that Kellybot needs.
    for search, entry in ((sys.path, str(folder)), (strategies.__path__, str(own))):
        if entry not in search:
            search.append(entry)
            _searched.append((search, entry))
    return folder


def _is_helper(name: str, folder: Path) -> bool:
    """Whether the module came from the folder, and not from Kellybot or a virtual environment inside it."""
    file = Path(getattr(sys.modules[name], "__file__", None) or "/")
    ours = Path(strategies.__path__[0])
    installed = (
        Path(sys.prefix),
        ours,
        *(ours.with_name(package) for package in ("bot", "broker", "storage")),
    )
    return file.is_relative_to(folder) and not any(map(file.is_relative_to, installed))
