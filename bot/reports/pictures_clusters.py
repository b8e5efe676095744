"""The page of `kellybot clusters`: the spring-force graph before and after pruning."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from bot.reports import pictures_text
from bot.reports.page import write_page
from bot.reports.pictures_parts import BLANK_AXES, Figure, colour, dots, plain_text, segments
from bot.reports.pictures_springs import spring_layout, strongest_links
from bot.research.clusters import Study
from strategies.pruning import Clustering


def write_cluster_report(path: Path, study: Study) -> None:
    symbols = study.plain.labels.index
    start = pd.DataFrame(
        np.random.default_rng(0).normal(0, len(symbols) ** 0.5 / 2, (len(symbols), 2)), symbols
    )
    before, places = _graph(study, study.plain, start)
    graphs = {"Before pruning": before}
    if study.prune != "none":
        graphs[f"After pruning {study.prune}"] = _graph(study, study.pruned, places)[0]
    write_page(
        path,
        "clusters.html",
        study=study,
        graphs=graphs,
        groups=study.groups(study.pruned),
        headline=pictures_text.headline(study),
        comparison=pictures_text.comparison(study),
        legend=pictures_text.legend(study),
    )


def _graph(study: Study, clustering: Clustering, start: pd.DataFrame) -> tuple[Figure, pd.DataFrame]:
    """The figure and its places. Starting from the unpruned graph's keeps each group about where it was."""
    symbols = clustering.labels.index
    correlations = study.correlations.loc[symbols, symbols].to_numpy()
    links = strongest_links(correlations)
    places = pd.DataFrame(spring_layout(correlations, links, start.loc[symbols].to_numpy()), symbols)

    # A cluster takes the colour of the unpruned one that it overlaps most.
    overlap = pd.crosstab(clustering.labels, study.plain.labels[symbols])
    overlap = overlap.reindex(columns=range(study.plain.labels.max() + 1), fill_value=0)
    shades = linear_sum_assignment(overlap, maximize=True)[1]

    traces = [segments(*places.to_numpy()[links.T])]
    for group, shade in zip(study.groups(clustering), shades, strict=True):
        sectors = study.sectors[group.members].fillna("no sector")
        notes = [f"{sectors[s]}, health {clustering.health[s]:.2f}" for s in group.members]
        name = plain_text(f"{group.label} {group.sector or ''}")
        trace = dots(places.loc[group.members].to_numpy(), group.members, notes, colour(shade))
        traces.append(trace | {"name": name})
    return {"data": traces, "layout": {"height": 680, "hovermode": "closest", **BLANK_AXES}}, places
