"""Python objects as the values of settings: frames of prices or signals, weights, and strategies."""

import pickle
from collections.abc import Iterable, Mapping
from copy import deepcopy
from hashlib import sha256
from os import PathLike, fspath
from typing import Any

import cloudpickle
import pandas as pd

from bot.blend import check_shares, is_plugin
from bot.decision.allocations import Part, name_of, named_part, object_part
from bot.decision.plugins import is_strategy_class
from bot.decision.signals import Signals
from bot.errors import UsageError
from bot.given import Given
from storage.market.files.lists import Listing, read_mix
from storage.market.files.signals import signals_from_frame
from storage.market.files.source import Frame
from strategies.base import Strategy

WANTED = {
    "data": "yahoo, alpaca, a path, or a DataFrame of prices",
    "signals": "a path, or a DataFrame with the columns available and symbol",
    "weights": "a path, a dict or Series by symbol, or a DataFrame with a row for each date",
}


def as_setting(name: str, value: Any) -> Any:
    """The value as Settings takes it. An object is checked and copied, so later edits do not reach it."""
    if isinstance(value, PathLike):
        return fspath(value)
    if value is None or isinstance(value, str):
        return value
    if name == "strategy":
        return _strategy(value)
    if name == "data" and isinstance(value, pd.DataFrame | pd.Series):
        source = Frame(value)
        return Given(f"frame {_hash(pd.DataFrame(value))}", source)
    if name == "signals" and isinstance(value, pd.DataFrame):
        signals = Signals(signals_from_frame(value))
        return Given(f"frame {signals.digest().hex()[:8]}", signals)
    if name == "weights" and isinstance(value, Mapping | pd.Series | pd.DataFrame):
        return _weights(read_mix(value))
    if name in WANTED:
        raise UsageError(f"{name} should be {WANTED[name]}, but is a {type(value).__name__}.")
    return value


def check_portable(strategies: Iterable[str]) -> None:
    """A sweep's workers get each strategy by pickle."""
    for strategy in strategies:
        try:
            cloudpickle.dumps(strategy)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"{strategy} refers to something that cannot be sent to another process ({error}). "
                "Pass jobs=1, or open it within `select`."
            ) from None


def _strategy(value: Any) -> Given:
    """A class, an instance, or a blend: a dict of shares by class, instance or name."""
    shares = dict(value) if isinstance(value, Mapping) else {None: 1.0}
    check_shares(shares.values())
    parts = [_part(value if model is None else model, share) for model, share in shares.items()]
    names = (name_of(part.model) + ("" if part.share == 1 else f":{part.share:g}") for part in parts)
    return Given(",".join(names), parts)


def _part(model: Any, share: float) -> Part:
    if isinstance(model, str):
        return named_part(model if is_plugin(model) else model.lower(), share)
    if is_strategy_class(model):
        return object_part(model, share)
    if not isinstance(model, Strategy):
        what = f"The class {model.__name__}" if isinstance(model, type) else f"A {type(model).__name__}"
        raise UsageError(
            f"{what} is no strategy. Give a class that extends strategies.base.Strategy and defines select, "
            "an instance of one, or a name."
        )
    try:
        return object_part(deepcopy(model), share)
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(
            f"Each decision gets a copy of this {name_of(model)}, which cannot be copied ({error}). "
            "Pass its class."
        ) from None


def _weights(mix: Listing) -> Given:
    """A small fixed mix is its own label, which a sweep's table shows."""
    first, *later = mix.weights.values()
    if later or len(first) > 4:
        return Given(f"weights {sha256(repr(mix.weights).encode()).hexdigest()[:8]}", mix)
    return Given(",".join(f"{symbol}:{weight:g}" for symbol, weight in first.items()) or "cash", mix)


def _hash(frame: pd.DataFrame) -> str:
    rows = pd.util.hash_pandas_object(frame).to_numpy()
    return sha256(rows.tobytes() + repr(frame.columns.tolist()).encode()).hexdigest()[:8]
