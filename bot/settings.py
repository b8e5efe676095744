"""Every setting, read from flags, the environment and `.env`, in that order."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import time
from decimal import Decimal, InvalidOperation
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import (
    BaseModel,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from bot.blend import is_plugin, split_shares
from bot.environment import ENV_FILE, PREFIX, read_variables, setting_name, variable
from bot.errors import UsageError, did_you_mean
from bot.given import Given
from bot.paths import exists, user_path
from storage.market.symbols import clean_symbol
from strategies.built_in_settings import BuiltInSettings
from strategies.settings import Cadence

ALPACA_HOSTS = {"apca_api_base_url": "paper-api.alpaca.markets", "apca_api_data_url": "data.alpaca.markets"}
PORTFOLIOS_FILE = Path("portfolios.toml")
MAX_CASH_YIELD = Decimal("0.25")
SECRET_NAME = re.compile("key|token|secret|passw", re.IGNORECASE)
HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*|[\da-fA-F]*:[\da-fA-F]*:[\w:.%]*", re.ASCII)  # or IPv6
# Where and when the bot runs, and whom it tells. None of them changes a backtest.
OPERATIONAL = (
    "home",
    "broker",
    "dry_run",
    "trade_time",
    "drawdown_alert",
    "log_level",
    "job_deadline",
    "portfolios",
    "expectation_years",
)


def _alpaca(name: str, default: Any, description: str) -> Any:
    """Alpaca's own variables carry no KELLYBOT_ prefix."""
    return Field(default, validation_alias=name, description=description)


class Settings(BaseSettings, BuiltInSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_ignore_empty=True,
        frozen=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        hide_input_in_errors=True,
        extra="allow",  # a plug-in's own settings; load_settings refuses any others
    )

    home: Path = Field(user_data_path("kellybot"), description="Folder for the ledger, cache and reports.")
    database_url: SecretStr | None = Field(
        None, description="A PostgreSQL URL, in place of SQLite in the home."
    )
    data: Given | str = Field("yahoo", description="yahoo, alpaca, or a file or folder of prices.")
    contact: SecretStr | None = Field(
        None, description="Your email or URL, which Wikipedia asks of readers of its S&P 500 list."
    )
    strategy: Given | str = Field(
        "ensemble", description="A name, file.py:Class, or a blend: ensemble:0.6,tracker:0.4."
    )
    universe: str | None = Field(
        None,
        description="large50, top50, sp500, all, tickers, a file, or a union: sp500,AGG. "
        "By default the strategy's own.",
    )
    weights: Given | Path | None = Field(None, description="The file that the weights strategy follows.")
    signals: Given | Path | None = Field(
        None, description="A table of your own data for a plug-in: available, symbol and any other columns."
    )
    benchmark: str = Field("SPY", description="What results are held against: a symbol, or SPY:0.6,AGG:0.4.")
    portfolios: Path | None = Field(
        None, description="A file of portfolios to run, or none; portfolios.toml if this folder has one."
    )
    expectation_years: int = Field(
        10, ge=0, le=30, description="Years of backtest that a live record is held against; 0 for none."
    )

    broker: Literal["simulated", "alpaca"] = Field(
        "simulated", description="simulated or alpaca (paper only)."
    )
    starting_cash: Decimal = Field(
        Decimal(100_000),
        ge=1,
        le=10**12,
        description="The cash that a simulated or a declared portfolio starts with.",
    )
    cost_bps: Decimal = Field(
        Decimal(10), ge=0, le=1000, description="Simulated cost, in basis points of a trade."
    )
    annual_drag: Decimal = Field(
        Decimal(0), ge=0, le=Decimal("0.2"), description="Simulated yearly fee on equity."
    )
    cash_yield: Decimal | Literal["tbills"] = Field(
        Decimal(0), description="Simulated interest on cash: a yearly rate such as 0.04, or tbills."
    )
    monthly_deposit: Decimal = Field(
        Decimal(0), ge=0, le=10**12, description="Dollars paid into the simulated account each month."
    )
    ignore_actions: bool = Field(
        False, description="Make the simulator ignore splits and dividends, as a paper account may."
    )
    apca_api_key_id: SecretStr | None = _alpaca("apca_api_key_id", None, "The Alpaca paper account's key.")
    apca_api_secret_key: SecretStr | None = _alpaca("apca_api_secret_key", None, "That key's secret.")
    apca_api_base_url: str = _alpaca(
        "apca_api_base_url", "https://paper-api.alpaca.markets", "Alpaca's paper host, or loopback."
    )
    apca_api_data_url: str = _alpaca(
        "apca_api_data_url", "https://data.alpaca.markets", "Alpaca's data host, or loopback."
    )

    regime_scaling: bool = Field(True, description="Scale positions by 1, 0.75 or 0.5 with the regime.")
    regime_window: int = Field(2520, ge=252, le=10_000, description="Sessions that the regime is fitted on.")
    top_n: int = Field(15, ge=1, le=1000, description="Most stocks that a scoring strategy holds.")
    kelly_fraction: float = Field(0.25, gt=0, le=1, description="Share of the full Kelly stake.")
    max_weight: float = Field(0.2, gt=0, le=1, description="Cap on one Kelly stake.")
    fully_invested: bool = Field(
        False, description="Scale Kelly stakes up to 100%; the fraction then cancels."
    )

    dry_run: bool = Field(False, description="Plan, but send nothing.")
    trade_time: time = Field(time(10), description="When to trade, in New York time (09:30 to 15:30).")
    cadence: Cadence | None = Field(
        None, description="daily, weekly, monthly, quarterly or yearly; by default the strategy's own."
    )
    rebalance_day: int = Field(1, ge=1, le=254, description="Which session of each period to trade on.")
    band: float = Field(
        0,
        ge=0,
        lt=1,
        description="Trade only when a weight is this far from its target; 0.05 is five points.",
    )
    tranches: int = Field(
        1, ge=1, le=63, description="Decide this many times a period, and hold the mean of those selections."
    )
    trade_fraction: float = Field(
        1, gt=0, le=1, description="Share of the way to move from the last target to the new one."
    )
    exclude: str | None = Field(None, description="Symbols that are sold and never bought, by commas.")
    max_capital: Decimal | None = Field(
        None, ge=1, le=10**12, description="Most dollars that the bot may use."
    )
    min_trade: Decimal = Field(
        Decimal(1), ge=0, description="Smallest trade in dollars; a full exit always trades."
    )
    cash_buffer: float = Field(0.005, ge=0, lt=1, description="Targets shrink if they would leave less cash.")
    drawdown_alert: float = Field(0.15, gt=0, le=1, description="Alert at this fall from the peak.")
    drawdown_halt: float | None = Field(
        None, gt=0, le=1, description="Stop trading at this fall from the peak."
    )

    slack_webhook_url: SecretStr | None = Field(None, description="A Slack incoming webhook for notices.")
    notify_urls: SecretStr | None = Field(None, description="Apprise URLs for notices, email among them.")
    heartbeat_url: SecretStr | None = Field(None, description="A dead-man's switch, pinged after good work.")
    http_host: str = Field("127.0.0.1", description="Address that the dashboard listens on.")
    http_port: int = Field(8377, ge=0, le=65535, description="The dashboard's port; 0 turns it off.")
    http_names: str | None = Field(None, description="Host names that the dashboard answers to, by commas.")
    job_deadline: float = Field(1800, gt=0, description="Seconds after which the daemon kills a job.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="Least level logged.")

    @field_validator("broker", "log_level", "cadence", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("universe", "exclude", mode="before")
    @classmethod
    def _join_list(cls, value: Any) -> Any:
        if isinstance(value, Iterable) and not isinstance(value, str):
            return ",".join(map(str, sorted(value) if isinstance(value, set | frozenset) else value))
        return value

    @field_validator("exclude")
    @classmethod
    def _tickers(cls, text: str | None) -> str | None:
        symbols = [clean_symbol(word) for word in re.findall(r"[^\s,;\"'\[\]]+", text or "")]
        if None in symbols or re.search(r"(?i)\.(csv|txt)$", text or ""):
            raise ValueError("should be tickers with commas between them, such as MO,PM")
        return ",".join(dict.fromkeys(map(str, symbols))) or None

    @field_validator("benchmark", mode="before")
    @classmethod
    def _symbol_or_mix(cls, value: Any) -> str:
        text = ",".join(f"{s}:{w}" for s, w in value.items()) if isinstance(value, Mapping) else str(value)
        pairs = split_shares(text)
        mix = {clean_symbol(name): share for name, share in pairs}
        if None in mix or len(mix) < len(pairs) or not all(share > 0 for share in mix.values()):
            raise ValueError("should be a ticker, or a mix that names each once, such as SPY:0.6,AGG:0.4")
        if abs(sum(mix.values()) - 1) > 0.011:  # thirds may be written 0.33
            raise ValueError("should have weights that sum to 1, such as SPY:0.6,AGG:0.4")
        return ",".join(f"{s}:{share:g}" if len(mix) > 1 else str(s) for s, share in mix.items())

    @field_validator("cash_yield", mode="before")
    @classmethod
    def _rate_or_bills(cls, value: Any) -> Decimal | str:
        text = str(value).strip().lower()
        if text.replace("-", "") == "tbills":
            return "tbills"
        with suppress(InvalidOperation):
            rate = Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
            if 0 <= rate <= MAX_CASH_YIELD:
                return rate
        raise ValueError(f"should be tbills, or a yearly rate from 0 to {MAX_CASH_YIELD}, such as 0.04 or 4%")

    @field_validator("home", "weights", "signals", "portfolios")
    @classmethod
    def _expand_tilde(cls, path: Given | Path | None) -> Given | Path | None:
        return user_path(path) if isinstance(path, Path) else path

    @field_validator("data")
    @classmethod
    def _known_user(cls, text: str) -> str:
        if text.startswith("~") and str(user_path(text)).startswith("~"):
            raise ValueError("starts with ~ and the name of no user. For your own folder, write ~/")
        return text

    @field_validator("contact")
    @classmethod
    def _fits_a_header(cls, contact: SecretStr | None) -> SecretStr | None:
        if contact and not re.fullmatch(r"[!-~]{3,200}", contact.get_secret_value()):
            raise ValueError("should be an email address or a URL, in ASCII and with no spaces")
        return contact

    @field_validator("http_host")
    @classmethod
    def _bare_host(cls, host: str) -> str:
        if not HOST.fullmatch(host):
            raise ValueError("should be an address alone, such as 127.0.0.1, with no scheme or port")
        return host

    @field_validator("trade_time", mode="before")
    @classmethod
    def _pad_hour(cls, value: Any) -> Any:
        return f"0{value}" if isinstance(value, str) and value[1:2] == ":" else value

    @field_validator("trade_time")
    @classmethod
    def _in_market_hours(cls, value: time) -> time:
        if value.tzinfo or not time(9, 30) <= value <= time(15, 30):
            raise ValueError("should be a New York time from 09:30 to 15:30, with no zone")
        return value

    @field_validator(*ALPACA_HOSTS)
    @classmethod
    def _paper_or_loopback(cls, url: str, info: ValidationInfo) -> str:
        allowed = f"https://{ALPACA_HOSTS[str(info.field_name)]}"
        origin = url.rstrip("/").removesuffix("/v2").lower()
        if origin != allowed and (not is_loopback(origin) or urlsplit(origin).path):
            raise ValueError(f"should be {allowed} or a loopback address: Kellybot never trades real money")
        return origin

    @field_validator("slack_webhook_url", "heartbeat_url")
    @classmethod
    def _encrypted(cls, url: SecretStr | None) -> SecretStr | None:
        if (
            url
            and not url.get_secret_value().startswith("https://")
            and not is_loopback(url.get_secret_value())
        ):
            raise ValueError("should be an https URL, or http on loopback")
        return url

    @model_validator(mode="after")
    def _keys_when_needed(self) -> Settings:
        if "alpaca" in (self.broker, self.data.lower()) and not self.alpaca_keys:
            raise ValueError("Alpaca needs APCA_API_KEY_ID and APCA_API_SECRET_KEY, from a paper account")
        return self

    @property
    def alpaca_keys(self) -> tuple[str, str] | None:
        if self.apca_api_key_id and self.apca_api_secret_key:
            return (
                self.apca_api_key_id.get_secret_value().strip(),
                self.apca_api_secret_key.get_secret_value().strip(),
            )
        return None

    @property
    def benchmark_mix(self) -> dict[str, float]:
        """The benchmark's weights by symbol. They sum to 1."""
        return dict(_mix(self.benchmark))

    @property
    def excluded_symbols(self) -> list[str]:
        return self.exclude.split(",") if self.exclude else []

    def secrets(self) -> list[str]:
        """Values that must reach no log, error, page or notice."""
        return [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]

    def public(self) -> dict[str, Any]:
        """All but the secrets and a plug-in's settings, which may hold some, as JSON values."""
        shown = {name for name in type(self).model_fields if not isinstance(getattr(self, name), SecretStr)}
        return self.model_dump(mode="json", include=shown)

    def replace(self, unset: Collection[str] = (), /, **changes: Any) -> Settings:
        """A validated copy with some settings changed, and without the plug-in's that are to be `unset`."""
        copy = validated({k: v for k, v in (dict(self) | changes).items() if k not in unset})
        copy.model_fields_set.intersection_update({*self.model_fields_set, *changes})
        return copy


@cache
def _mix(text: str) -> dict[str, float]:
    pairs = split_shares(text)
    total = sum(share for _, share in pairs)
    return {symbol: share / total for symbol, share in pairs}


def secret_values(model: BaseModel) -> dict[str, str]:
    """Those of a strategy's own settings that are secret by their type or name."""
    return {
        name: value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        for name, value in model
        if isinstance(value, SecretStr) or SECRET_NAME.search(name)
    }


def public_values(model: BaseModel) -> dict[str, Any]:
    """The rest of them, as JSON values."""
    return model.model_dump(mode="json", exclude=set(secret_values(model)), fallback=repr)


def is_loopback(url: str) -> bool:
    try:
        parts = urlsplit(url)
        plain = parts.scheme in ("http", "https") and "@" not in parts.netloc and "\\" not in url
        return plain and (parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback)
    except ValueError:
        return False


def load_settings(flags: Mapping[str, Any] | None = None, env_file: Path = ENV_FILE) -> Settings:
    """Raises UsageError, whose message shows no value, for a wrong or misspelt setting."""
    values: dict[str, Any] = read_variables(Settings.model_fields, env_file)
    values |= {setting_name(k): v for k, v in (flags or {}).items() if v is not None}
    # The systemd unit and the image name their folder of settings, as they run in the home.
    for folder in (".", *os.environ.get("CONFIGURATION_DIRECTORY", "").split(":")):
        if exists(file := folder / PORTFOLIOS_FILE) and file.is_file():
            values.setdefault("portfolios", file)
    if str(values.get("portfolios")).lower() == "none" and "portfolios" in values:
        values["portfolios"] = None
    return validated(values)


def refuse_unknown(names: Iterable[str], also_known: Iterable[str] = ()) -> None:
    known = {*Settings.model_fields, *also_known}
    for name in sorted(set(names) - known):
        hint = did_you_mean(variable(name), map(variable, known)) or " See docs/settings.md."
        raise UsageError(f"There is no setting {name} ({variable(name)}).{hint}")


def describe_problems(error: ValidationError) -> str:
    """Pydantic's findings without the values, any of which might be a secret."""
    lines = []
    for problem in error.errors():
        if problem.get("ctx", {}).get("class") == Given.__name__:  # the other reading says what is wrong
            continue
        text = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        name = str(problem["loc"][0]) if problem["loc"] else ""
        lines.append(f"Setting {name} ({variable(name)}) {text}." if name else f"{text}.")
    return "\n".join(lines)


def validated(values: dict[str, Any]) -> Settings:
    if not is_plugin(values.get("strategy")):  # else checked once the plug-in has named its own
        refuse_unknown(values)
    try:
        return Settings(**values)
    except ValidationError as error:
        raise UsageError(describe_problems(error)) from None


def affects_results(name: str) -> bool:
    """Whether a setting can change what a backtest does."""
    is_secret = name in Settings.model_fields and "SecretStr" in str(Settings.model_fields[name].annotation)
    return not (is_secret or name in OPERATIONAL or name.startswith(("apca_", "http_")))
