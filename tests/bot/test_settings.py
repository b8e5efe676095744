"""Settings: their order, `.env` as editors save it, and errors that show no secret."""

from pathlib import Path

import pytest

from bot.errors import UsageError
from bot.settings import load_settings

PLAIN = "KELLYBOT_TOP_N=5\nKELLYBOT_STRATEGY=equal\n"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace("\n", "\r").encode(),
        f"# Réglages de Zoé, à vérifier\n{PLAIN}".encode("cp1252"),
        b"export KELLYBOT_TOP_N = '5'  # few\n  \nkellybot_strategy=equal\nOTHER=1\nKELLYBOT_UNIVERSE=",
    ],
)
def test_an_env_file_however_it_is_saved(content):
    Path(".env").write_bytes(content)
    settings = load_settings()
    assert (settings.top_n, settings.strategy, settings.universe) == (5, "equal", None)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_in_a_short_file_survives(encoding):
    Path(".env").write_text("KELLYBOT_DATA=/Users/Müller/b\nKELLYBOT_TOP_N=5\n", encoding)
    assert load_settings().data == "/Users/Müller/b"


def test_flags_beat_the_environment_which_beats_the_file(monkeypatch):
    Path(".env").write_text("KELLYBOT_TOP_N=5\nKELLYBOT_COST_BPS=1\nKELLYBOT_REBALANCE_DAY=2\n")
    monkeypatch.setenv("KELLYBOT_TOP_N", "6")
    monkeypatch.setenv("KELLYBOT_COST_BPS", "2")
    settings = load_settings({"top-n": "7"})
    assert (settings.top_n, settings.cost_bps, settings.rebalance_day) == (7, 2, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"KELLYBOT_SLACK_WEBHOOK=hunter2secret", "Did you mean KELLYBOT_SLACK_WEBHOOK_URL"),
        (b"KELLYBOT_SLACK_WEBHOOK_URL=hunter2secret", "should be an https URL"),
        (b"# keys\n\nAPCA_API_SECRET_KEY hunter2secret", "line 3: expected NAME=VALUE"),
        (b"APCA_API_SECRET_KEY=hunter2secret\nKELLYBOT_DATA=alpaca", "needs APCA_API_KEY_ID"),
        (b"KELLYBOT_KELLY_FRACTION=0,5", "KELLYBOT_KELLY_FRACTION"),
        (bytes(range(256)) * 8, "not a text file"),
        (b"#" * 1_000_001, "limit of 1 MB"),
    ],
    ids=range(7),
)
def test_a_wrong_setting_is_named_without_its_value(content, message):
    Path(".env").write_bytes(content)
    with pytest.raises(UsageError, match=message) as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


def test_a_slip_in_the_prefix_is_refused(tmp_path):
    (tmp_path / ".env").write_text("KEYCHAIN=other\nKELYBOT_DRY_RUN=true\n")
    with pytest.raises(UsageError, match="Did you mean KELLYBOT_DRY_RUN"):
        load_settings()


def test_a_changed_copy_still_knows_what_the_user_set():
    assert load_settings({"top_n": 3}).replace(band=0.1).model_fields_set == {
        "home",
        "expectation_years",
        "top_n",
        "band",
    }


def test_mixes_lists_and_rates_as_typed():
    settings = load_settings({"benchmark": "spy:60%, agg:0.4", "exclude": "mo brk.b", "cash_yield": "4%"})
    assert settings.benchmark_mix == {"SPY": 0.6, "AGG": 0.4}
    assert (settings.excluded_symbols, str(settings.cash_yield)) == (["MO", "BRK-B"], "0.04")


def test_a_settings_folder_that_cannot_be_reached_is_not_taken_for_an_empty_one(monkeypatch):
    Path("config").symlink_to("config")  # a loop stops even root, whom permissions do not
    monkeypatch.setenv("CONFIGURATION_DIRECTORY", "config")
    with pytest.raises(OSError, match=r"portfolios\.toml"):
        load_settings()
    with pytest.raises(OSError, match=r"\.env"):
        load_settings(env_file=Path("config/.env"))
