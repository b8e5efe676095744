from datetime import UTC, datetime, timedelta

import pytest

from bot.notify import channels, delivery
from bot.notify.delivery import BACKLOG, deliver
from bot.portfolios import load_roster
from bot.service.jobs.trade import trade
from bot.service.upkeep import after_command
from bot.settings import load_settings
from storage.errors import LedgerError
from storage.ledger.lock import hold_lock
from storage.ledger.outbox import Outbox
from tests.bot.service.harness import SYMBOLS, move_to
from tests.storage.ledger import samples

HOSTILE = "<!channel> <script>alert(1)</script>\r\nBcc: other@example.com & more"


def send(ledger):
    return deliver(load_settings(), ledger)


def parts(mail):
    return mail.get_body(["plain"]).get_content(), mail.get_body(["html"]).get_content()


@pytest.fixture
def clock(monkeypatch):
    moments = [datetime.now(UTC)]
    monkeypatch.setattr(delivery, "_now", lambda: moments[-1])
    return lambda seconds: moments.append(moments[-1] + timedelta(seconds=seconds))


def test_a_rebalance_notice_says_what_was_done_and_why(alpaca, market, slack, smtp, ledger, monkeypatch):
    trade(load_roster())
    move_to(alpaca, market, "2024-04-01 10:00")
    alpaca.set_asset("SYN002", tradable=False)
    monkeypatch.setenv("KELLYBOT_UNIVERSE", "SYN002,SYN003")
    trade(load_roster())
    assert send(ledger) is None and send(ledger) is None

    (text,) = slack.titled("Rebalance of 2024-04-01: done")
    (mail,) = [mail for mail in smtp.mails if "2024-04-01: done" in mail["Subject"]]
    for body in (text, *parts(mail)):
        for words in ("Regime: ", "Sold", "not in the universe", "Bought", "get equal parts", "New weights"):
            assert words in body
        assert "against SPY" in body and "frozen: the broker does not trade it" in body
    assert len(slack.texts) == len(smtp.mails) == len(ledger.notices())


def test_names_and_messages_stay_text_and_fallbacks_show(slack, smtp, ledger):
    send(ledger)
    run = samples.run(notes={HOSTILE: "cut"})
    refused = samples.order(refusal=HOSTILE)
    ledger.commit(run, samples.decision(), refused, samples.notice(title=HOSTILE, text=HOSTILE))
    send(ledger)

    (text,), (mail,) = slack.texts, smtp.mails
    assert "<" not in text and "\nBcc" not in text and text.count("&lt;!channel&gt;") == 4
    assert (
        "Fallback: equal weights" in text
        and "ranks 1 of 2, within the top 15 (score 0.610, forest 0.60)" in text
    )
    plain, html = parts(mail)
    assert "<script" not in html and "<script>alert(1)</script>" in plain
    assert (mail["Bcc"], smtp.recipients) == (None, ["me@example.com"])
    assert "<script>alert(1)</script> Bcc:" in mail["Subject"]


@pytest.mark.parametrize("fault", [429, 500, "reset"])
def test_after_an_hours_outage_the_notice_arrives_once(alpaca, slack, smtp, ledger, clock, fault):
    slack.fault = fault
    assert trade(load_roster())["status"] == "done"
    for _ in range(60):
        assert send(ledger) > 0
        clock(60)
    assert (len(alpaca.orders), len(smtp.mails), slack.texts) == (len(SYMBOLS), 1, [])
    assert 5 <= slack.attempts <= 15
    slack.fault = None
    for _ in range(3):
        clock(600)
        send(ledger)
    assert len(slack.texts) == len(smtp.mails) == 1


def test_retry_after_is_honoured_and_order_is_kept(slack, ledger, clock):
    send(ledger)
    ledger.commit(samples.notice("1", title="first"), samples.notice("2", title="second"))
    slack.fault, slack.retry_after = 429, 90
    assert send(ledger) == 90
    slack.fault = None
    clock(89)
    assert send(ledger) == 1
    clock(1)
    send(ledger)
    assert [text.split()[2] for text in slack.texts] == ["first", "second"]


def test_a_silent_server_a_refusing_one_and_a_clock_set_back(slack, smtp, ledger, clock, monkeypatch):
    monkeypatch.setattr(channels, "TIMEOUT", 0.2)
    send(ledger)
    ledger.commit(samples.notice())
    slack.fault, smtp.down = "silence", True
    assert send(ledger) == delivery.FIRST_RETRY
    slack.fault, smtp.down = None, False
    clock(-86400)
    assert send(ledger) is None
    assert len(slack.texts) == len(smtp.mails) == 1


def test_a_new_channel_gets_no_old_notices_and_a_long_outage_no_flood(slack, ledger):
    ledger.commit(samples.notice("old"))
    send(ledger)
    assert slack.texts == []
    ledger.commit(*(samples.notice(f"n{i}") for i in range(BACKLOG + 7)))
    assert send(ledger) is None and send(ledger) is None
    assert len(slack.texts) == BACKLOG and "7 older notices" in slack.texts[0]


def test_nothing_from_a_replay_is_sent(cli, slack, ledger, data_folder):
    history = ("--data", data_folder, "--strategy", "equal", "--universe", "SYN001")
    cli("replay", "--start", "2024-06-03", "--end", "2024-07-02", *history, "--set", "drawdown_alert=0.001")
    assert {notice.kind for notice in ledger.notices()} >= {"run", "alert"}
    ledger.commit(samples.notice(title="live", at=datetime.now(UTC), run_id=None))
    send(ledger)
    assert len(slack.texts) == len(slack.titled("live")) == 1


def test_nothing_is_sent_that_cannot_be_recorded_or_that_another_process_is_sending(
    slack, ledger, home, monkeypatch
):
    send(ledger)
    ledger.commit(samples.notice())
    with hold_lock(home / "notices.lock"):
        assert send(ledger) > 0

    def full(*_):
        raise LedgerError("database or disk is full")

    monkeypatch.setattr(Outbox, "postpone", full)
    after_command(load_settings())
    assert slack.attempts == 0


def test_a_one_off_rebalance_is_announced_and_backed_up_once(cli, alpaca, slack, home):
    for _ in range(2):
        assert cli("rebalance").code == 0
        after_command(load_settings())
    assert len(slack.texts) == len(list(home.glob("backups/rebalance-*.db"))) == 1


def test_a_list_of_urls_keeps_an_emails_recipients_together(smtp):
    settings = load_settings({"notify_urls": f"{smtp.url},you@example.com, {smtp.url} json://127.0.0.1/x"})
    found = channels.open_channels(settings)
    assert [channel.name for channel in found] == ["email", "email-2", "json"]
    assert found[0].url.endswith("me@example.com,you@example.com")
