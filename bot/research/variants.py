"""Settings as research varies and compares them."""

from collections.abc import Mapping
from typing import Any

from pydantic import SecretStr

from bot.blend import is_plugin
from bot.settings import Settings, affects_results


def material(public: Mapping[str, Any]) -> dict[str, Any]:
    """Of `Settings.public()`, what can change a result on given data."""
    return {name: value for name, value in public.items() if affects_results(name) and name != "data"}


def vary(settings: Settings, **changes: Any) -> Settings:
    """Like `replace`, but a built-in strategy leaves a plug-in's own settings behind."""
    if is_plugin(settings.strategy) and not is_plugin(changes.get("strategy", settings.strategy)):
        settings = Settings.model_construct(
            **{name: getattr(settings, name) for name in Settings.model_fields}
        )
    return settings.replace(**changes)


def without_secrets(settings: Settings) -> Settings:
    """Also without a plug-in's own settings, which may hold some."""
    values = {name: getattr(settings, name) for name in Settings.model_fields}
    return Settings.model_construct(**{k: v for k, v in values.items() if not isinstance(v, SecretStr)})
