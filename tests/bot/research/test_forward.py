import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from bot.decision.decider import build_decider
from bot.ledger import open_ledger
from bot.reports.digest import LAST_SENT, post_digest
from bot.research import controls, verdict
from bot.research.edge import measure_edge, sequential_z
from bot.research.forward import judge_portfolio
from bot.research.forward.expectation import Baseline, measures
from bot.research.judgement import NOT_RUN, REPLAY, read_cone, read_judgement
from bot.settings import Settings
from bot.simulation.clock import SimulatedClock, trading_time
from bot.simulation.history import run_history
from bot.simulation.market import build_simulator
from bot.trading.trader import Trader
from storage.errors import DataUnavailable
from storage.ledger.outbox import Outbox
from storage.ledger.records import Equity, Notice, Pause, Portfolio, Version
from storage.market.synthetic import InMemory, synthetic_market
from tests.bot.research.support import backtest, plugin
from tests.rig import moment, scale_prices
from tests.studies import forward as study

START, END = date(2024, 7, 1), date(2024, 12, 31)
MOMENTUM = {"strategy": plugin("Momentum"), "lookback": 60}


def small_market(**more):
    return synthetic_market(date(2022, 6, 1), END, 16, **more)


class Live:
    """A portfolio that trades on the simulator, with its record in a real ledger."""

    def __init__(self, ledger, market=None, account="simulated", **settings):
        self.ledger, self.market, self.account = ledger, market or small_market(), account
        self.settings = Settings(**(settings if "strategy" in settings else MOMENTUM | settings))
        self.source = InMemory(self.market)

    def trade(self, start=START, end=END):
        self.decider = build_decider(self.settings, self.source, (start, end))
        clock = SimulatedClock(trading_time(start, self.settings))
        broker = build_simulator(self.settings, self.decider.loader, clock, self.account, self.ledger)
        run_history(Trader(broker, self.ledger, self.decider, self.settings), clock, start, end, daily=False)
        return self

    @property
    def portfolio(self):
        return self.ledger.portfolios(self.account)[0]

    def judge(self, lost=False):
        judge_portfolio(self.ledger, self.portfolio.id, self.settings, None if lost else self.decider)
        return read_judgement(self.ledger, self.portfolio)

    def lose_data(self):
        def load(*_):
            raise DataUnavailable("The vendor is down.")

        self.source.load = load


def reach(edge):
    return edge["high"] - edge["value"]


def test_the_edge_is_the_backtests_with_a_wider_interval_and_a_replay_is_marked(ledger):
    live = Live(ledger, account="replay").trade()
    found, result = live.judge(), backtest(live.market, start=START, end=END, **MOMENTUM)
    plain, z = verdict.judge(result, controls.equal_weight(result)).edge.over_control, sequential_z(128)
    assert found["judged"] == {"aim": "picks", "tracking": None, "sessions": 128, "through": END, "tries": 1}
    assert found["edge"]["value"] == pytest.approx(plain.value)
    assert reach(found["edge"]) == pytest.approx((plain.high - plain.value) / 1.96 * z)
    assert found["detectable_edge"] == pytest.approx((plain.high - plain.value) / 1.96 * (z + 0.84))
    assert (found["verdict"], found["forward_evidence"]) == ("luck", False)
    assert found["verdict_sentence"].endswith(REPLAY)


@pytest.mark.parametrize(("gain", "reading"), [(1.01, "edge"), (0.99, "worse")])
def test_restated_closes_are_judged_again(ledger, gain, reading):
    live = Live(ledger).trade(end=date(2024, 10, 31))
    assert live.judge()["verdict"] == "luck"
    closes = enumerate(ledger.closes(live.portfolio.id), 1)
    ledger.commit(*(replace(close, total_growth=close.total_growth * gain**n) for n, close in closes))
    found = live.judge()
    assert (found["verdict"], found["forward_evidence"]) == (reading, True)


def test_every_portfolio_and_version_widens_the_interval_even_of_a_retired_one(ledger):
    live = Live(ledger).trade(end=date(2024, 10, 31))
    alone = live.judge()
    versions = [Version(number, START, "equal", []) for number in (1, 2, 3)]
    ledger.commit(Portfolio("other", "other", "simulated:other", versions=versions, retired=END))
    found, sessions = live.judge(lost=True), alone["judged"]["sessions"]
    wider = sequential_z(sessions, 0.05 / 4) / sequential_z(sessions)
    assert reach(found["edge"]) == pytest.approx(reach(alone["edge"]) * wider)
    assert "the 4 portfolios and versions" in found["verdict_sentence"]


def test_a_verdict_takes_63_sessions_and_an_outage_leaves_the_last(ledger):
    live = Live(ledger).trade(end=date(2024, 9, 26))
    early = live.judge()
    assert (early["verdict"], early["edge"], early["judged"]["sessions"]) == ("too_short", None, 62)
    first = live.trade(date(2024, 9, 27), date(2024, 9, 27)).judge()
    assert first["verdict"] == "luck"
    live.trade(date(2024, 9, 30), date(2024, 9, 30)).lose_data()
    stale = live.judge()
    assert stale["edge"] == first["edge"]
    assert "Closes after 2024-09-27 are not judged. The vendor is down." in stale["verdict_sentence"]
    del live.source.load
    assert live.judge()["judged"]["sessions"] == 64


def test_a_new_version_is_judged_from_its_own_first_rebalance(ledger):
    live = Live(ledger, expectation_years=1).trade(date(2024, 3, 1), date(2024, 6, 27))
    first = live.judge()
    live.settings = live.settings.replace(lookback=20)
    waiting = live.trade(date(2024, 6, 28), date(2024, 6, 28)).judge()
    assert (waiting["edge"], waiting["expected"]) == (first["edge"], first["expected"])
    assert "has changed since its last rebalance" in waiting["verdict_sentence"]

    found = live.trade(START, date(2024, 10, 1)).judge()
    growth = {close.day: close.total_growth for close in ledger.closes(live.portfolio.id)}
    assert (found["judged"]["sessions"], found["judged"]["tries"]) == (64, 2)
    assert found["expected"]["end"] == date(2024, 6, 28)
    assert found["expected"]["return"]["value"] == pytest.approx(
        growth[date(2024, 10, 1)] / growth[START] - 1
    )
    origin = read_cone(ledger, live.portfolio)[0]
    assert (origin.day, origin.low) == (START, pytest.approx(growth[START] - 1))
    assert found["verdict_sentence"].startswith("Version 2: ")


def test_a_control_at_a_broker_pays_none_of_the_simulators_costs(ledger):
    costs = {"annual_drag": 0.1, "cost_bps": 100}
    live = Live(ledger, account="PA123", strategy="equal", universe="all").trade(end=date(2024, 10, 1))
    live.settings = live.settings.replace(**costs)
    [run] = ledger.runs(live.portfolio.id, last=1)
    live.decider = build_decider(live.settings, live.source)
    ledger.commit(replace(run, **live.decider.journalled()))
    assert -0.01 < live.judge()["edge"]["value"] < 0  # its own ten basis points


def test_nothing_is_loaded_or_written_when_all_is_current(ledger):
    live = Live(ledger, expectation_years=1).trade(end=date(2024, 10, 1))
    first, ledger.written = live.judge(), False
    live.lose_data()
    judge_portfolio(ledger, live.portfolio.id, live.settings, live.decider, expect=False)
    assert (live.judge(lost=True), live.judge(), ledger.written) == (first, first, False)
    del live.source.load
    live.trade(date(2024, 10, 2), date(2024, 10, 2)).lose_data()
    assert live.judge()["expected"]["return"] != first["expected"]["return"]  # with no second backtest


def test_portfolios_that_differ_in_sizing_share_their_data_and_keep_their_own_results(ledger):
    lives = [
        Live(ledger, account=f"simulated:{n}", strategy=plugin("Scorer"), top_n=n, expectation_years=1)
        for n in (2, 6)
    ]
    shared = {}
    for live in lives:
        live.trade(end=date(2024, 10, 1))
    lives[1].lose_data()
    for live in lives:
        judge_portfolio(ledger, live.portfolio.id, live.settings, live.decider, shared)
    few, many = (read_judgement(ledger, live.portfolio) for live in lives)
    assert few["edge"]["value"] != many["edge"]["value"]
    assert few["expected"]["return"]["low"] != many["expected"]["return"]["low"]


TIMER = """
from strategies.base import Selection, Strategy

class Timer(Strategy):
    universe, history = "SPY", 1

    def select(self, view, previous):
        return Selection(weights={"SPY": 0.9 if view.trade_date.month % 2 else 0.3})

class Follower(Timer):
    universe, aim = "all", "track"

    def select(self, view, previous):
        return Selection(weights={view.symbols[0]: 1.0})
"""


@pytest.mark.parametrize(
    ("strategy", "aim", "label"),
    [
        ("own.py:Timer", "timing", "Could be luck"),
        ("own.py:Follower", "tracking", "Strays from its benchmark"),
        ("equal", "none", "No picks to judge"),
    ],
)
def test_each_is_judged_on_its_aim(ledger, tmp_path, strategy, aim, label):
    (tmp_path / "own.py").write_text(TIMER)
    universe = {"universe": "all"} if strategy == "equal" else {}
    live = Live(ledger, strategy=strategy, **universe).trade(end=date(2024, 10, 1))
    found, result = live.judge(), backtest(live.market, strategy, START, date(2024, 10, 1), **universe)
    theirs = verdict.judge(result, controls.equal_weight(result))
    assert (found["judged"]["aim"], found["verdict_label"], found["verdict"]) == (aim, label, "luck")
    assert found["edge"]["value"] == pytest.approx(theirs.edge.over_control.value, abs=1e-9)
    assert found["judged"]["tracking"] == (theirs.tracking and pytest.approx(vars(theirs.tracking)))


def test_the_expectation_reaches_as_far_as_the_data_and_not_into_the_record(ledger, tmp_path):
    live, crashed = Live(ledger, expectation_years=10).trade(end=date(2024, 8, 30)), small_market()
    for symbol in crashed.symbols:
        for day in range(1, 30):
            scale_prices(crashed, symbol, 0.98, since=f"2024-07-{day:02d}")
    expected, baseline = live.judge()["expected"], Baseline.read(ledger, live.portfolio)
    assert expected["start"] == live.market.days[live.decider.allocations[0].strategy.history]
    assert expected["end"] == date(2024, 6, 28)
    earlier = backtest(live.market, start=expected["start"], end=expected["end"], **MOMENTUM)
    assert baseline.returns == pytest.approx(earlier.returns.tolist())
    assert np.mean(baseline.traded) * 252 == pytest.approx(earlier.figures()["turnover"])

    figures = backtest(live.market, start=START, end=date(2024, 8, 30), **MOMENTUM).figures()
    names = {"return": "total_return", "drawdown": "max_drawdown"}
    for name in ("return", "volatility", "drawdown", "turnover"):
        assert expected[name]["value"] == pytest.approx(figures[names.get(name, name)])
    cone = {point.day: point for point in read_cone(ledger, live.portfolio)}
    assert cone[expected["end"]].high == 0
    assert cone[date(2024, 8, 30)].low == pytest.approx(expected["return"]["low"])
    assert max(cone) == date(2024, 11, 29)  # 63 sessions on

    with open_ledger(Settings(home=tmp_path / "other")) as other:
        unlucky = Live(other, crashed, expectation_years=10).trade(end=date(2024, 8, 30))
        assert unlucky.judge()["expected"]["status"] == "below"
        assert Baseline.read(other, unlucky.portfolio) == baseline


def test_the_backtest_can_be_left_to_a_later_call(ledger):
    live = Live(ledger, expectation_years=1).trade(end=START)
    judge_portfolio(ledger, live.portfolio.id, live.settings, live.decider, expect=False)
    assert read_judgement(ledger, live.portfolio)["expected"]["sentence"] == NOT_RUN
    assert live.judge()["expected"]["start"] == date(2023, 6, 29)


def test_too_little_earlier_data_gives_a_reason(ledger):
    live = Live(ledger, expectation_years=10).trade(date(2023, 7, 3), date(2023, 7, 5))
    expected = live.judge()["expected"]
    assert expected["status"] == "unknown"
    assert "needs 126 invested sessions before 2023-07-03" in expected["sentence"]
    assert read_cone(ledger, live.portfolio) == []


def test_the_figures_of_a_window_are_those_on_paper():
    returns = np.array([[-0.1, 0.5, -0.2, *[0.0] * 18]])
    found = measures(returns, np.full((1, 21), 0.01))
    assert [found[name].item() for name in ("return", "drawdown", "turnover")] == pytest.approx(
        [0.08, -0.2, 2.52]
    )


def test_few_records_without_an_edge_are_called_and_most_with_one_are():
    rng = np.random.default_rng(0)
    control, other, noise = rng.standard_t(5, (3, 2500)) * [[0.006], [0.002], [0.0023]]
    market = (noise - noise.mean(), control, control + other)
    for n in (63, 700):  # the study's shortcut
        edge = measure_edge((control + noise)[:n], control[:n], other[:n], z=1).over_control
        score = study.running_scores(control + noise, control)[n - 63]
        assert score == pytest.approx(edge.value / (edge.high - edge.value))
    assert study.share(study.calls(*market, 0.0, 200), "edge", "worse") <= 0.05
    assert study.share(study.calls(*market, 0.1, 40), "edge") >= 0.9


@pytest.mark.parametrize("sessions", [21, 252])
def test_nine_records_in_ten_end_in_the_band(sessions):
    returns = np.random.default_rng(0).standard_t(5, (20, 101, 2520)) * 0.007 + 0.0004
    shares = [study.in_band(same[0], same[1:, :sessions]) for same in returns]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)


def add_portfolio(ledger, name, account, growths, **more):
    """Its closes are the Fridays from 2024-03-01 on, with a benchmark that gains a point each week."""
    ledger.commit(
        Portfolio(name, name, account, date(2024, 2, 26), benchmark="SPY", **more),
        *(
            Equity(name, date(2024, 3, 1) + timedelta(weeks=n), 1, 0, 0, g, g, 1.01 + n / 100, g, {})
            for n, g in enumerate(growths)
        ),
    )


def test_the_digest_tells_each_live_portfolios_week(ledger):
    add_portfolio(ledger, "trend", "simulated:trend", [1.1, 1.21, 9], next_rebalance=moment("2024-04-01"))
    add_portfolio(ledger, "idle", "simulated:idle", [1.0])
    add_portfolio(ledger, "past", "replay:past", [1.0, 2.0])
    add_portfolio(ledger, "gone", "simulated:gone", [1.0, 2.0], retired=date(2024, 3, 1))
    ledger.commit(
        Pause("idle", "By hand"),
        Notice("a", moment("2024-03-05"), "alert", "Prices are stale", key="data", portfolio="idle"),
        Notice("b", moment("2024-03-05"), "alert", "The job is failing", key="job"),
    )
    notice = post_digest(ledger, moment("2024-03-09 08:00"))
    assert notice.title == "The week of 2024-03-04"
    assert notice.text.splitlines() == [
        "trend: +10.0% (SPY +1.0%) in the week to 2024-03-08, and +21.0% (SPY +2.0%) since 2024-02-26. "
        "Verdict: Too short to judge. Next rebalance: 2024-04-01.",
        "idle: No close was recorded that week. Verdict: Too short to judge. It is paused. "
        "Alerts: Prices are stale.",
        "Alerts for all: The job is failing.",
    ]


def test_the_digest_is_sent_once_a_week_through_crashes_and_downtime(ledger):
    outbox, sent = Outbox(ledger), []
    outbox.enrol(["mail"])

    def report(when):
        post_digest(ledger, moment(when))
        outbox.settle("mail", pending := outbox.pending(outbox.channels()["mail"]), sent=True)
        sent.extend((when, notice.title[-5:]) for notice in pending)

    add_portfolio(ledger, "trend", "simulated:trend", [1.1, 1.2])
    for when in ("2024-02-28", "2024-03-02 07:59", "2024-03-02 08:00", "2024-03-03"):
        report(when)
    ledger.put_documents({LAST_SENT: ""})  # as after a crash between its two writes
    for when in ("2024-03-04", "2024-03-27", "2024-03-20"):
        report(when)
    assert sent == [("2024-03-02 08:00", "02-26"), ("2024-03-27", "03-18")]


def test_the_reader_and_the_digest_load_no_pandas():
    code = "import sys, bot.reports.digest; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
