"""The forward verdict: a backtest's measure of the edge, with an interval that may be looked at daily."""

from dataclasses import asdict
from datetime import date
from decimal import Decimal
from typing import Literal

from bot.decision.decider import Decider
from bot.formats import count, percent
from bot.research import controls, verdict
from bot.research.backtest import Backtest
from bot.research.edge import MIN_SESSIONS, NEGLIGIBLE, Edge, Estimate, measure_edge, sequential_z
from bot.research.forward.record import Shared, VersionRecord, over_dates
from bot.research.judgement import Finding, Stored, no_finding
from storage.errors import DataUnavailable
from storage.ledger.database import Ledger
from storage.ledger.journal import MemoryJournal

ALPHA = 0.05  # the chance that a home ever calls any record without an edge `edge` or `worse`
FOUR_IN_FIVE = 0.84  # standard errors by which a true edge must clear the interval to show that often
NO_PICKS = "It has held its whole universe in equal parts, or only its benchmark, or only cash."
FRICTIONLESS = dict.fromkeys(("cost_bps", "annual_drag", "cash_yield"), Decimal(0))


class ExcessReturns(Stored):
    """Daily excess returns. They are kept so that a portfolio whose strategy is gone can be judged anew."""

    through: date
    aim: verdict.Aim
    tracking: verdict.Tracking | None
    benchmark_name: str
    ours: list[float]
    control: list[float]
    benchmark: list[float]


def gather(
    ledger: Ledger, record: VersionRecord, decider: Decider, simulated: bool, shared: Shared
) -> ExcessReturns:
    """Sets the record beside equal weight of its universe, just as a backtest is."""
    through, journal = record.closes[-1].day, MemoryJournal()
    decisions = ledger.unscored_decisions([run.id for run in record.runs])
    journal.commit(*record.runs, *decisions, *record.closes)
    # A broker charges none of the simulator's costs, and a control that paid them would be easy to beat.
    settings = decider.settings if simulated else decider.settings.model_copy(update=FRICTIONLESS)
    past = over_dates(decider, record.start, through, shared, "control")
    live = Backtest(settings, past, past.loader.market(record.start), journal, {}, [], [])
    if (key := controls.control_key(live)) not in shared:
        shared[key] = controls.equal_weight(live)
    if (control := shared[key]).end != through:
        raise DataUnavailable(f"The prices end on {control.end}, and the record on {through}.")
    judged = verdict.judge(live, control)
    frame = verdict.beside_controls(live.equity, control.equity, judged.aim)
    return ExcessReturns(
        format=1,
        version=record.runs[0].version,
        through=through,
        aim=judged.aim,
        tracking=judged.tracking,
        benchmark_name=live.benchmark,
        **{str(name): column.tolist() for name, column in frame.items()},
    )


def too_short(record: VersionRecord, tries: int) -> Finding:
    sessions = len(record.closes)
    why = f"A verdict takes {MIN_SESSIONS} sessions, and it has {sessions} since {record.start}."
    return no_finding(why, sessions, record.closes[-1].day if sessions else None, tries)


def conclude(returns: ExcessReturns, tries: int) -> Finding:
    """A tracker, or a portfolio without picks, claims no edge: its verdict stays `luck`."""
    sessions, aim = len(returns.ours), returns.aim
    z = sequential_z(sessions, ALPHA / tries)
    edge = measure_edge(returns.ours, returns.control, returns.benchmark, z)
    detectable = (edge.over_control.high - edge.over_control.value) * (1 + FOUR_IN_FIVE / z) if edge else None
    reading: Literal["luck", "edge", "worse"] = "luck"
    if returns.tracking:
        tracked = verdict.Verdict(aim, sessions, returns.benchmark_name, edge, returns.tracking)
        label, sentence = tracked.label, tracked.sentence
    elif aim == "none" or not edge:
        label, sentence = verdict.LABELS["no_picks"], NO_PICKS
    else:
        reading = edge.reading
        label, sentence = verdict.LABELS[reading], _sentence(returns, edge, detectable, tries)
    return Finding(
        verdict=reading,
        label=label,
        sentence=sentence,
        edge=asdict(edge.over_control) if edge else None,
        detectable_edge=detectable,
        aim=aim,
        tracking=asdict(returns.tracking) if returns.tracking else None,
        sessions=sessions,
        through=returns.through,
        tries=tries,
    )


def _sentence(returns: ExcessReturns, edge: Edge, detectable: float | None, tries: int) -> str:
    what, over = (
        ("timing", "staying invested")
        if returns.aim == "timing"
        else ("picks", "equal weight of its universe")
    )
    if edge.reading != "luck":
        outcome = f"It is {'ahead' if edge.reading == 'edge' else 'behind'} by more than luck explains."
    elif edge.over_control.low > NEGLIGIBLE or edge.over_control.high < -NEGLIGIBLE:
        outcome = (
            f"That could be luck: allowing for {returns.benchmark_name} as well leaves "
            f"{_interval(edge.over_both)}."
        )
    else:
        outcome = "That could be luck."
    return (
        f"In {count(len(returns.ours), 'session')} to {returns.through}, its {what} made "
        f"{_interval(edge.over_control)} over {over}. {outcome} By now an edge of about "
        f"{percent(detectable)} a year would show reliably"
        + (f", given the {tries} portfolios and versions tried here." if tries > 1 else ".")
    )


def _interval(edge: Estimate) -> str:
    value, low, high = (percent(figure, signed=True) for figure in (edge.value, edge.low, edge.high))
    return f"{value} a year (between {low} and {high})"
