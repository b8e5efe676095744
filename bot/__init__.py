"""Connects strategies, broker and storage into the product."""

import sys
from importlib.util import find_spec, module_from_spec
from pathlib import Path


def _join_users_strategies() -> None:
    """A user's `strategies` folder with an `__init__.py` would hide Kellybot's, so it searches both."""
    spec, ours = find_spec("strategies"), str(Path(__file__).parents[1] / "strategies")
    if (
        spec
        and spec.loader
        and spec.submodule_search_locations
        and ours not in spec.submodule_search_locations
    ):
        spec.submodule_search_locations.insert(0, ours)
        if "strategies" not in sys.modules:
            sys.modules["strategies"] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules["strategies"])


_join_users_strategies()
