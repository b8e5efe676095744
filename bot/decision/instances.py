"""Makes a strategy anew for each decision, so that nothing but the journal carries over to the next."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from pydantic import ValidationError

from bot.errors import UsageError
from bot.logs import hide
from bot.settings import Settings, describe_problems, secret_values
from strategies.base import Strategy
from strategies.settings import StrategySettings


def maker(model: type[Strategy] | Strategy, settings: Settings) -> Callable[[], Strategy]:
    """Builds the class, or copies the instance, with those of its settings that the user has set."""
    chosen = {
        k: v for k, v in settings if k in model.Settings.model_fields and k in settings.model_fields_set
    }
    if isinstance(model, type):
        return partial(_build, model, _validated(model, chosen), _takes_settings(model))
    copy, had = deepcopy(model), getattr(model, "settings", None) or model.Settings()
    own = vars(copy)["settings"] = _validated(model, dict(had) | chosen)
    if dict(own) != dict(had):
        if _takes_settings(type(model)) and len(_parameters(type(model))) == 1:
            type(copy).__init__(copy, own)  # it may work its history out from them
        elif "history" in vars(copy):
            raise UsageError(
                f"This {type(model).__name__} fixed its history when it was made, so a change to "
                f"{', '.join(chosen)} might not reach it. Pass the class, or make `history` a property."
            )
    return partial(deepcopy, copy)


def _build(kind: type[Strategy], own: StrategySettings, takes_settings: bool) -> Strategy:
    """The settings are in place before `__init__`, which may not take them."""
    strategy = kind.__new__(kind)
    vars(strategy)["settings"] = own
    kind.__init__(strategy, *[own] if takes_settings else [])
    return strategy


def _takes_settings(kind: type[Strategy]) -> bool:
    """Not if its first parameter is one of its own, such as `window=20`."""
    first = next(iter(_parameters(kind)), None)
    return bool(first and first.kind <= first.VAR_POSITIONAL and first.default in (None, first.empty))


def _parameters(kind: type[Strategy]) -> list[inspect.Parameter]:
    # The annotations are not evaluated, as they may name what is imported only for a type checker.
    return list(inspect.signature(kind, annotation_format=Format.STRING).parameters.values())


def _validated(model: type[Strategy] | Strategy, values: dict[str, Any]) -> StrategySettings:
    try:
        own = model.Settings.model_validate(values)
    except ValidationError as error:
        raise UsageError(describe_problems(error)) from None
    hide(secret_values(own).values())  # the strategy's own errors may quote them
    return own
