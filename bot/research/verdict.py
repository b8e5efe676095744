"""From an audit's evidence to plain words."""

from typing import TYPE_CHECKING, Literal

from bot.formats import percent
from bot.research.chance import Estimate
from bot.research.metrics import YEAR

if TYPE_CHECKING:
    from bot.research.audit import Audit

Verdict = Literal["look_ahead", "too_short", "no_picks", "worse", "luck", "fragile", "edge"]
MIN_SESSIONS = YEAR - 5  # a calendar year may be a few sessions short
MOST_RANDOM_AHEAD = 0.1
NEGLIGIBLE = 0.001  # a year: what rounding and a few skipped trades amount to
POWER = (1.96 + 0.84) / 1.96  # from an interval's half-width to the edge that is found four times in five


def judge(audit: "Audit") -> Verdict:
    """The interval alone can show an edge. Reruns share its history, so they can only take one away."""
    edge = audit.edge
    if not audit.lookahead.passed:
        return "look_ahead"
    if audit.sessions < MIN_SESSIONS:
        return "too_short"
    if edge is None or audit.holds_everything:
        return "no_picks"
    if edge.high < -NEGLIGIBLE:
        return "worse"
    if edge.low <= NEGLIGIBLE:
        return "luck"
    return "fragile" if _doubts(audit) else "edge"


def explain_verdict(audit: "Audit") -> str:
    match audit.verdict, audit.edge:
        case "look_ahead", _:
            return "Do not trust these figures: the strategy failed the look-ahead test."
        case "too_short", _:
            return "Too short to judge: an edge cannot be told from luck in under a year. Start earlier."
        case ("no_picks", _) | (_, None):
            return "No picks to judge: the strategy holds its whole universe in equal parts, or only cash."
        case "worse", _:
            return "Worse than equal weight, by more than luck explains."
        case "luck", Estimate(value, _, high):
            return (
                "The edge cannot be told from luck. With this much history and noise, it would take a true "
                f"edge of about {percent((high - value) * POWER)} a year to show reliably."
            )
        case "fragile", _:
            return f"Ahead by more than luck explains, but fragile: {'; '.join(_doubts(audit))}."
    return (
        "The edge is unlikely to be luck. That holds only if the strategy and its settings were chosen "
        "without seeing these dates: of 40 tries with no edge, about one gets this far."
    )


def describe_edge(edge: Estimate | None, sessions: int) -> str:
    """One run's edge in a sentence."""
    if edge is None:
        return "There is too little time in the market to measure an edge."
    if max(edge.high, -edge.low) < NEGLIGIBLE:
        return "It is the same as equal weight of its universe."
    reading = "more than luck usually gives" if edge.low > 0 or edge.high < 0 else "which luck can explain"
    if sessions < MIN_SESSIONS:
        reading = "but under a year is too short to tell that from luck"
    return f"Against equal weight at the same exposure and beta, its picks made {interval(edge)}, {reading}."


def interval(edge: Estimate) -> str:
    value, low, high = (percent(figure, signed=True) for figure in (edge.value, edge.low, edge.high))
    return f"{value} a year (95% interval {low} to {high})"


def _doubts(audit: "Audit") -> list[str]:
    doubts = [f"it is gone with {run.name}" for run in audit.reruns if (run.edge or 0) <= 0]
    edge, rest = audit.edge, audit.edge_beyond_spy
    if edge and rest and rest.value < edge.value / 2 and rest.low <= 0:
        doubts.append("most of it is only SPY's own lead over equal weight")
    if audit.random_ahead > MOST_RANDOM_AHEAD * len(audit.random_edges):
        doubts.append(f"{audit.random_ahead} of {len(audit.random_edges)} random portfolios did better")
    return doubts
