import csv
import re
import socket
from decimal import Decimal
from pathlib import Path

import pytest
from dotenv import dotenv_values

from bot.environment import variable
from bot.logs import hide, redact
from bot.settings import Settings, load_settings
from storage.ledger.lock import hold_lock
from tests.bot.service.harness import move_to
from tests.storage.ledger import samples

ROOT = Path(__file__).resolve().parents[3]


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def failures(result):
    return {check["name"]: check for check in result.json["checks"] if not check["ok"]}


def test_init_writes_the_example_privately_and_never_over_a_file(cli):
    assert cli("init").code == 0
    assert Path(".env").read_text() == (ROOT / ".env.example").read_text(), "regenerate it with kellybot init"
    assert Path(".env").stat().st_mode & 0o777 == 0o600
    Path(".env").write_text("KELLYBOT_TOP_N=3")
    assert cli("init").code == 2 and Path(".env").read_text() == "KELLYBOT_TOP_N=3"


def test_uncommented_it_gives_the_defaults_under_dotenv_systemd_and_docker(cli):
    defaults = load_settings()
    cli("init")
    text = re.sub(r"(?m)^#(?=[A-Z])", "", Path(".env").read_text())
    Path(".env").write_text(text)
    # The other two take all after the = as it stands. To systemd, a final backslash continues a comment.
    literal = dict(line.split("=", 1) for line in text.splitlines() if line and not line.startswith("#"))
    assert literal == dotenv_values(".env") and set(literal) == set(map(variable, Settings.model_fields))
    assert not re.search(r"""[\s"'#$\\]""", "".join(literal.values())) and "\\\n" not in text
    assert dict(load_settings()) == dict(defaults)


def test_doctor_proves_the_account_and_the_notices_and_leaves_the_bot_able_to_trade(cli, alpaca, slack, smtp):
    assert cli("doctor", "--set", "http_port=0").code == 0
    assert (alpaca.writes, slack.texts, smtp.mails) == ([], [], [])
    result = cli("doctor", "--notify", "--order", "--set", "http_port=0")
    assert result.code == 0 and all(len(line) <= 80 for line in result.out.splitlines() if " " in line)
    assert [(order.status, order.limit_price > 100) for order in alpaca.orders] == [("canceled", True)]
    assert len(slack.texts) == len(smtp.mails) == 1
    assert cli("rebalance", "--json").json["status"] == "done"


def test_doctor_gives_each_failure_a_remedy(cli, alpaca, slack, smtp, home):
    home.mkdir()
    (home / "ledger.db").write_text("garbage" * 100)
    Path(".env").write_text(f"APCA_API_SECRET_KEY={alpaca.secret}")
    Path(".env").chmod(0o644)
    alpaca.secret, slack.fault, smtp.down = "another", 404, True
    with socket.create_server(("127.0.0.1", 0), backlog=0) as taken, pytest.MonkeyPatch.context() as patch:
        patch.setattr("bot.service.web.HEALTH_WAIT", 0.1)
        port = taken.getsockname()[1]
        result = cli("doctor", "--notify", "--json", "--data", "missing", "--set", f"http_port={port}")
    assert result.code == 1
    assert set(failures(result)) == {"settings", "ledger", "broker", "data", "dashboard", "slack", "email"}
    assert all(check["remedy"] for check in failures(result).values())


def test_a_backup_restores_the_ledger_and_the_simulator(cli, data_folder, home):
    trade = (
        "rebalance",
        "--data",
        data_folder,
        "--strategy",
        "equal",
        "--universe",
        "SYN001,SYN002",
        "--json",
    )
    cli(*trade, "--now", "2024-06-03")
    june, path = cli("status", "--json").json, cli("backup", "safe/", "--json").json["path"]
    cli(*trade, "--now", "2024-07-01")
    july = cli("status", "--json").json
    (home / "ledger.db").write_text("garbage" * 100)

    with hold_lock(home / "daemon.lock"):
        assert cli("restore", path, "--yes").code == 1
    assert cli("restore", path, "--yes").code == 0
    assert cli("status", "--json").json == june
    cli(*trade, "--now", "2024-07-01")
    assert cli("status", "--json").json["holdings"] == july["holdings"]
    assert len(list(home.glob("backups/replaced-*/ledger.db"))) == 1


def test_an_old_backup_halts_at_alpaca_until_adopt(cli, alpaca, market):
    cli("rebalance")
    cli("backup", "march.db")
    move_to(alpaca, market, "2024-04-01 10:00")
    cli("rebalance")
    cli("restore", "march.db", "--yes")
    assert cli("rebalance", "--json").json["status"] == "halted"
    assert cli("adopt").code == 0 and cli("rebalance", "--json").json["status"] == "done"


def test_backup_and_restore_destroy_nothing(cli, home):
    assert "no ledger" in cli("backup", "copy.db").message
    cli("pause")
    Path("notes.txt").write_text("mine")
    assert cli("backup", "notes.txt").code == cli("restore", "notes.txt", "--yes").code == 2
    assert cli("backup", home / "ledger.db", "--force").code == 2
    assert Path("notes.txt").read_text() == "mine" and cli("status", "--json").json["paused"]
    assert cli("backup", "notes.txt", "--force").code == 0


def test_export_is_exact_and_safe_in_a_spreadsheet(cli, ledger):
    odd = samples.fill("f2", symbol='=SUM(1,"2")\n', quantity=Decimal("1e-9"))
    ledger.commit(samples.run(), samples.order(), samples.fill(), odd, samples.EQUITY, samples.account())
    ledger.commit(samples.portfolio(), samples.entry(symbol=odd.symbol))
    for _ in range(2):
        assert cli("export", "out", "--json").json["trades"]["rows"] == 2
    plain, quoted = rows("out/trades.csv")
    assert (plain["quantity"], plain["value"], plain["time_utc"]) == (
        "0.729270001",
        "138.65",
        "2024-06-03 14:00:00",
    )
    assert (quoted["symbol"], quoted["quantity"]) == (f"'{odd.symbol}", "0.000000001")
    assert [(row["equity"], row["flow"]) for row in rows("out/equity.csv")] == [("1234567.10", "-5.00")]
    assert [(row["symbol"], row["cash"]) for row in rows("out/entries.csv")] == [(quoted["symbol"], "138.79")]
    Path("trades.csv").write_text("mine")
    assert cli("export").code == cli("export", "--account", "other", "out").code == 2
    assert Path("trades.csv").read_text() == "mine"


def test_a_password_is_hidden_however_it_is_spelt():
    hide(["postgresql://bot:p%22ss%5Cw%C3%B6rd@db/x", "pover://user@AnApplicationToken012345"])
    for spelling in ('p"ss\\wörd', r"p\"ss\\w\u00f6rd", "p%22ss%5Cw%C3%B6rd", "AnApplicationToken012345"):
        assert redact(f"a {spelling} b") == "a [hidden] b"
