"""Wrong input, closed streams and Ctrl-C."""

import errno
import io
import json
import os
import subprocess
import sys

import pytest

from bot import api
from bot.errors import UsageError, describe

DATES = ["--start", "2024-01-02", "--end", "2024-02-05"]
NOISY = """
from strategies.base import Selection, Strategy

print("loading")

class Noisy(Strategy):
    def select(self, view, previous):
        print("selecting")
        return Selection(weights={})
"""


@pytest.fixture(autouse=True)
def small_market(home, monkeypatch, data_folder):
    ours = {"DATA": str(data_folder), "STRATEGY": "equal", "UNIVERSE": "SYN001,SYN002"}
    for name, value in ours.items():
        monkeypatch.setenv(f"KELLYBOT_{name}", value)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


def shell(line, **options):
    command = line.replace("kellybot", f'"{sys.executable}" -m bot')
    return subprocess.run(command, shell=True, text=True, check=False, **{"capture_output": True} | options)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["regime", "--as-of", "99999999999"], "YYYY-MM-DD"),
        (["regime", "--as-of", "24-1-2"], "YYYY-MM-DD"),
        (["data", "check", "--as-of", "0001-01-01"], "out of range"),
        (["regime", "--data", "~no-such-user/prices"], "write ~/"),
        (["backtest", *DATES, "--universe", "~no-such-user/list"], "no universe file"),
        (["restore", "~no-such-user/ledger.db"], "Check the path"),
        (["status", "--set", "=3"], "NAME=VALUE"),
        (["status", "--set", "home=file"], "file is a file, where a folder is needed"),
        (["export", "file/below"], "file is a file, where a folder is needed"),
        (["status", "--set", "http_host=é.."], "such as 127.0.0.1"),
        (["status", "--set", "http_host=localhost:80"], "such as 127.0.0.1"),
        (["clusters", "--as-of", "2024-01-03", "--report", "file"], "not an HTML file"),
    ],
)
def test_an_error_says_what_to_do(cli, tmp_path, arguments, words):
    (tmp_path / "file").write_text("mine")
    result = cli(*arguments)
    assert result.code == 2 and words in result.message
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: api.prices("SYN001", "2024-02-01", "2024-01-02"), "from 2024-02-01 to 2024-01-02"),
        (lambda: api.backtest(2023, 2024), "YYYY-MM-DD"),
        (lambda: api.sweep("2024-01-02", "2024-02-01", {"cost_bps": [1, 2]}, jobs=-1), "at least 1"),
    ],
)
def test_the_api_says_so_too(call, words):
    with pytest.raises(UsageError, match=words):
        call()


def test_a_refused_write_names_the_file_and_not_its_draft():
    error = PermissionError(errno.EACCES, "Permission denied", "out/.prices.csv.123.part")
    assert describe(error).startswith("out/prices.csv cannot be used: permission denied. Check")


def test_a_corrupt_ledger_points_to_restore(cli, home):
    home.mkdir()
    (home / "ledger.db").write_text("rubbish" * 100)
    assert "kellybot restore" in cli("status").message


def test_an_empty_flag_counts_as_unset(cli):
    assert cli("regime", "--data", "").code == 0


def test_a_question_with_nobody_to_answer_names_the_flag():
    result = shell("kellybot flatten --json <&-")
    assert (result.returncode, result.stdout) == (2, "") and "--yes" in result.stderr


def test_a_flatten_that_fails_says_that_it_paused(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    result = cli("flatten", "--now", "1995-01-03")
    assert result.code == 2 and "paused" in result.message


def test_what_a_plug_in_prints_stays_out_of_the_json(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    result = shell(f"kellybot backtest {' '.join(DATES)} --strategy noisy.py:Noisy --json")
    assert json.loads(result.stdout)["total_return"] == 0 and "selecting" in result.stderr


def test_a_reader_that_has_left_changes_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    result = shell("kellybot regime", capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")


def test_an_ascii_terminal():
    result = shell("PYTHONIOENCODING=ascii kellybot data export é.csv")
    assert result.returncode == 0 and "Written to é.csv" in result.stdout


def test_ctrl_c_while_a_command_is_imported():
    script = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda e, a: e == "import" and a[0] == "pandas" and signal.raise_signal(signal.SIGINT))
sys.argv[1:] = ["regime"]
import bot.__main__
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.strip()) == (130, "")
