"""A run's notice tells of its own moment, however much has happened by the time it is sent."""

from msgspec.structs import replace

from bot.notify.messages import compose
from storage.ledger.records import EVERY, Pause
from tests.fakes.alpaca import NEVER, Fill
from tests.rig import scale_prices
from tests.storage.ledger import samples

HALVES = {"AAPL": 0.5, "KO": 0.5}


def messages(rig):
    notices = [notice for notice in rig.ledger.notices() if notice.kind == "run"]
    return [compose(notice, rig.ledger.run(notice.run_id), rig.ledger) for notice in notices]


def rows(message):
    return {section.heading: dict(section.rows) for section in message.sections}


def test_a_partial_rebalance_and_its_sequel_each_list_their_own_fills(on_alpaca):
    rig = on_alpaca()
    rig.set_fill(Fill(fraction=0, rest="rejected"), "KO")
    assert rig.rebalance(HALVES).status == "partial"
    rig.set_fill(Fill(), "KO")
    assert rig.rebalance(on="2024-03-04").status == "done"

    first, second = map(rows, messages(rig))
    assert (list(first["Bought"]), first["New weights"]) == (["AAPL"], {"AAPL": "50.0%"})
    assert first["Skipped, cut or doubtful"]["KO"].startswith("its order ended as rejected")
    assert (list(second["Bought"]), list(second["New weights"])) == (["KO"], ["AAPL", "KO"])


def test_a_refusal_has_the_brokers_words_and_no_new_weight(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.on_request = lambda request: (
        request.method == "POST" and rig.alpaca.set_asset("KO", tradable=False)
    )
    rig.rebalance(HALVES)
    (told,) = map(rows, messages(rig))
    assert rig.alpaca.refusals[-1][1] in told["Skipped, cut or doubtful"]["KO"]
    assert list(told["New weights"]) == ["AAPL"]


def test_a_pause_in_mid_rebalance_says_what_was_bought(on_alpaca):
    rig = on_alpaca()
    rig.want(HALVES)
    rig.set_fill(NEVER, "KO")
    assert rig.trader().finish(rig.sleep, limit=0).status == "working"
    rig.ledger.commit(Pause(EVERY, "Paused by `kellybot pause`"))
    assert rig.trader().advance().status == "paused"
    rig.resume()
    rig.set_fill(Fill(), "KO")
    rig.rebalance()

    paused, done = map(rows, messages(rig))
    assert list(paused["Bought"]) == list(paused["New weights"]) == ["AAPL"]
    assert paused["Bought"]["AAPL"].startswith("$50,000.00, to 50.0%") and list(done["Bought"]) == ["KO"]


def test_a_late_notice_reads_as_it_would_have_on_time(on_simulator):
    rig = on_simulator()
    scale_prices(rig.market, "AAPL", 1.1, since="2024-03-15")
    scale_prices(rig.market, "AAPL", 1.2, since="2024-04-10")
    rig.rebalance(HALVES)
    rig.rebalance(on="2024-04-01")
    on_time = [message.text() for message in messages(rig)]
    rig.rebalance({"MSFT": 1}, on="2024-05-01")
    assert [message.text() for message in messages(rig)][:2] == on_time
    assert "to 2024-03-28: +5.0% against SPY's +0.0%. Equity then $105,000.00." in on_time[1]


def test_a_notice_names_its_portfolio_and_a_digest_keeps_its_lines(ledger):
    ledger.commit(samples.portfolio())
    notice = samples.notice("digest-1", portfolio="a", text="one\ntwo")
    assert compose(notice, None, ledger).title == "Kellybot alert: Title"
    ledger.commit(replace(samples.portfolio(), id="b", name="trend"))
    message = compose(replace(notice, portfolio="b"), None, ledger)
    assert (message.title, message.paragraphs) == ("Kellybot alert [trend]: Title", ["one", "two"])
