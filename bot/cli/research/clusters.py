"""`kellybot clusters`: which stocks move together."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from bot.api import report_path
from bot.cli import options
from bot.cli.options import with_settings
from bot.cli.output import print_json, print_table, progress_bar, say
from bot.decision.sources import open_source
from bot.formats import MISSING, percent
from bot.reports.clusters import HEALTH, comparison, headline, legend, write_cluster_report
from bot.research.clusters import Study, study_clusters
from bot.settings import Settings
from strategies.clustered.settings import ClusterFeatures, Pruning

SHOWN_MEMBERS = 4


@with_settings("data", "universe")
def clusters(
    settings: Settings,
    as_of: Annotated[date, options.day_option("--as-of", "Cluster on prices up to this day.")],
    prune: Annotated[
        Pruning | None,
        typer.Option(help="Remove unhealthy clusters, or points (the default)."),
    ] = None,
    features: Annotated[
        ClusterFeatures | None,
        typer.Option(help="Daily returns (the default), the ensemble's ten features, or your signals."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the graphs as an HTML page.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """\b
    Example:
      kellybot clusters --as-of 2023-12-29 --prune points --report clusters.html
    """
    settings = settings.replace(
        cluster_prune=prune or settings.cluster_prune, cluster_features=features or settings.cluster_features
    )

    report = report and report_path(report)
    with progress_bar("Clustering") as progress:
        study = study_clusters(settings, open_source(settings, progress), as_of)
    if report:
        write_cluster_report(report, study)
        say(f"Wrote {report}", error=True)
    if as_json:
        print_json(study.as_json())
    else:
        _show(study)


def _show(study: Study) -> None:
    say(headline(study) + "\n")
    print_table(
        ["cluster", "stocks", "health", "main sector", "share", "healthiest"],
        [
            [
                str(group.label),
                str(len(group.members)),
                f"{group.health:.2f}",
                group.sector or MISSING,
                percent(group.sector_share),
                " ".join(group.members[:SHOWN_MEMBERS]),
            ]
            for group in study.groups(study.pruned)
        ],
        left=(3, 5),
    )
    say()
    header, *rows = comparison(study)
    print_table(header, rows)
    say("\n" + "\n".join([HEALTH, legend(study), *study.notes]))
