"""What the terminal and the page both say about a study of clusters."""

from bot.formats import MISSING
from bot.research.clusters import Scores, Study


def headline(study: Study) -> str:
    basis = "daily returns" if study.features == "returns" else "technical features"
    kept = f"{study.scores.stocks} of {len(study.plain.labels)} stocks"
    return f"{study.scores.groups} clusters hold {kept}, by their {basis} up to {study.as_of}."


def comparison(study: Study) -> list[list[str]]:
    """A header, then a row for the study's clusters and for each control."""
    own = "unpruned" if study.prune == "none" else f"{study.prune} pruned"
    header = ["", "stocks", "silhouette", "later", "sectors", "peers", "others", "next day"]
    return [header, *([name, *_cells(s)] for name, s in ({own: study.scores} | study.controls).items())]


def legend(study: Study) -> str:
    if study.later_sessions:
        later, period = f"the silhouette over the next {study.later_sessions} sessions", "Over those sessions"
    else:
        later, period = "empty, as too few sessions follow", "Over the sessions clustered"
    return (
        f"A silhouette of 0 means no separation. 'later' is {later}. 'sectors' is the agreement with GICS "
        f"sectors (adjusted Rand index). {period}, when a stock moved over three deviations apart from the "
        "market, its 'peers' and the 'others' followed by this many of their own deviations that day, and "
        "its peers by this many the 'next day'."
    )


def _cells(scores: Scores) -> list[str]:
    shock = scores.sympathy
    moves = (shock.peers, shock.others, shock.peers_next_day) if shock else (None, None, None)
    return [
        str(scores.stocks),
        _number(scores.silhouette, 3),
        _number(scores.later_silhouette, 3),
        *(_number(value, 2) for value in (scores.sector_agreement, *moves)),
    ]


def _number(value: float | None, digits: int) -> str:
    return MISSING if value is None else f"{value:z.{digits}f}"
