"""A study of clusters in words and as a page, with its spring-force graph before and after pruning."""

from pathlib import Path

import numpy as np
import pandas as pd

from bot.formats import number
from bot.reports.page import BLANK_AXES, Figure, colour, dots, labels, plain_text, segments, write_page
from bot.reports.sources import describe_data, describe_universe
from bot.research.clusters import Scores, Study
from strategies.clustered.pruning import Clustering

LINKS = 4  # per stock
STEPS = 250
GRAVITY = 1.0  # keeps unlinked groups in the picture
BASES = {"returns": "daily returns", "technical": "technical features", "signals": "signals"}
HEALTH = (
    "Health is 1 minus a stock's distance to its own cluster's centre over that to the nearest other: 0 on "
    "the border between two clusters, 1 at the centre."
)


def write_cluster_report(path: Path, study: Study) -> None:
    symbols = study.plain.labels.index
    start = pd.DataFrame(
        np.random.default_rng(0).normal(0, len(symbols) ** 0.5 / 2, (len(symbols), 2)), symbols
    )
    before, places = _graph(study, study.plain, start)
    graphs = [("Before pruning", before, study.groups(study.plain))]
    if study.prune != "none":
        after = _graph(study, study.pruned, places)[0]
        graphs.append((f"After pruning {study.prune}", after, study.groups(study.pruned)))
    write_page(
        path,
        "clusters.html",
        study=study,
        data=describe_data(study.settings, study.notes),
        universe=describe_universe(study.universe),
        graphs=graphs,
        groups=study.groups(study.pruned),
        removed=study.plain.labels[study.removed].groupby(study.plain.labels).groups,
        headline=headline(study),
        lasting=lasting(study),
        comparison=comparison(study),
        legend=legend(study),
        health=HEALTH,
        colour=colour,
    )


def _graph(study: Study, clustering: Clustering, start: pd.DataFrame) -> tuple[Figure, pd.DataFrame]:
    """The figure and its places. Starting from the unpruned graph's keeps each group about where it was."""
    symbols = clustering.labels.index
    correlations = study.correlations.loc[symbols, symbols].to_numpy()
    links = strongest_links(correlations)
    places = pd.DataFrame(spring_layout(correlations, links, start.loc[symbols].to_numpy()), symbols)

    traces = [segments(*places.to_numpy()[links.T])]
    for group in study.groups(clustering):
        sectors = study.sectors[group.members].fillna("no sector")
        notes = [
            f"cluster {group.label}, {sectors[s]}, health {clustering.health[s]:.2f}"
            + ("" if s in study.pruned.labels else ", pruned")
            for s in group.members
        ]
        trace = dots(places.loc[group.members].to_numpy(), group.members, notes, colour(group.label))
        traces.append(trace | {"name": plain_text(f"{group.label} {group.sector or ''}")})
    centres = places.groupby(clustering.labels).median()
    layout = {
        "height": 540,
        "hovermode": "closest",
        "showlegend": False,
        "annotations": labels(centres.to_numpy(), centres.index.astype(str)),
    }
    return {"data": traces, "layout": layout | BLANK_AXES}, places


def headline(study: Study) -> str:
    kept = f"{study.scores.stocks} of {len(study.plain.labels)} stocks"
    return (
        f"{study.scores.groups} clusters hold {kept}, by their {BASES[study.features]} up to {study.as_of}."
    )


def lasting(study: Study) -> str:
    """Whether the clusters held on sessions that they were not fitted to."""
    ours, sectors = study.scores.later_silhouette, study.controls.get("sectors")
    if ours is None:
        return "Too few sessions follow to say whether they last."
    held = "stayed apart" if ours > 0 else "did not stay apart"
    beside = f", against {number(sectors.later_silhouette, 3)} for sectors" if sectors else ""
    return f"Over the next {study.later_sessions} sessions they {held}: a silhouette of {ours:.3f}{beside}."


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
        number(scores.silhouette, 3),
        number(scores.later_silhouette, 3),
        *(number(value, 2) for value in (scores.sector_agreement, *moves)),
    ]


def strongest_links(correlations: np.ndarray) -> np.ndarray:
    """Pairs of rows, each once: every stock with those it correlates with most."""
    count = len(correlations)
    ranked = np.argsort(-(correlations - 3 * np.eye(count)), axis=1, kind="stable")[
        :, : min(LINKS, count - 1)
    ]
    pairs = np.column_stack([np.repeat(np.arange(count), ranked.shape[1]), ranked.ravel()])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def spring_layout(correlations: np.ndarray, links: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Places where links, pulling by their correlation, balance the push of every stock on every other."""
    count, (first, second) = len(correlations), links.T
    stiffness = np.zeros((count, count), np.float32)
    stiffness[first, second] = stiffness[second, first] = np.maximum(correlations[first, second], 0.05)
    places = start.astype(np.float32)
    for reach in np.geomspace(count**0.5 / 4, 0.02, STEPS).tolist():
        x, y = places.T
        squared = (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + 1e-3
        push = 1 / squared - stiffness * np.sqrt(squared)
        np.fill_diagonal(push, 0)
        force = (push.sum(axis=1, keepdims=True) - GRAVITY) * places - push @ places
        places += force * reach / np.maximum(np.linalg.norm(force, axis=1, keepdims=True), 1)
    return places.astype(float)
