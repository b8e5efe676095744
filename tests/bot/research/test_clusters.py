import re
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

from bot.reports.clusters import write_cluster_report
from bot.research.clusters import study_clusters
from bot.settings import Settings
from storage.market.synthetic import InMemory
from tests.bot.reports.pages import charts_of

DAY = date(2022, 12, 30)


@pytest.fixture
def clusters(cli, data_folder):
    return lambda *args, day=DAY: cli("clusters", "--data", data_folder, "--as-of", day, *args)


def test_scores_match_a_plain_calculation(clusters, market):
    result = clusters("--prune", "none", "--set", "cluster_count=6", "--json").json
    labels = pd.Series(result["clusters"])
    returns = pd.DataFrame(market.adj_close, market.days, market.symbols)[labels.index].pct_change()

    def silhouette(rows):
        return silhouette_score(((rows - rows.mean()) / rows.std()).T, labels)

    assert sorted(labels.index) == market.membership.on(DAY)
    assert result["silhouette"] == pytest.approx(silhouette(returns.loc[:DAY].tail(252)))
    assert result["later_silhouette"] == pytest.approx(silhouette(returns.loc[DAY:].iloc[1:253]))
    assert result["sector_agreement"] == pytest.approx(
        adjusted_rand_score(labels.index.map(market.sectors), labels)
    )
    assert result["sympathy"]["peers"] > result["sympathy"]["others"] + 0.3


@pytest.mark.parametrize("features", ["returns", "technical"])
def test_pruned_points_are_healthy_and_better_separated(clusters, features):
    result = clusters(
        "--features", features, "--set", "cluster_count=6", "--set", "cluster_health=0.3", "--json"
    ).json
    assert min(result["health"].values()) >= 0.3
    assert result["removed"]
    assert not set(result["removed"]) & set(result["clusters"])
    assert result["silhouette"] > result["controls"]["unpruned"]["silhouette"]


def test_later_prices_change_the_checks_but_not_the_clusters(market):
    source = InMemory(market)
    whole = study_clusters(Settings(), source, DAY)
    cut = study_clusters(Settings(), InMemory(source.load(None, market.days[0], DAY)), DAY)
    assert whole.pruned.labels.equals(cut.pruned.labels)
    assert (whole.later_sessions, cut.later_sessions, cut.scores.later_silhouette) == (252, 0, None)


def test_signals_are_clustered_as_they_were_known_on_the_day(clusters, cli, data_folder, market, tmp_path):
    *members, unknown = market.membership.on(DAY)
    kinds = {symbol: place % 3 for place, symbol in enumerate(members)}
    rows = [
        f"{day},{symbol},{value},note"
        for place, symbol in enumerate(members)
        for day, value in [("2022-01-03", place), (DAY, kinds[symbol] + place / 1000), ("2023-01-03", place)]
    ]
    (tmp_path / "s.csv").write_text("\n".join(["available,symbol,value,source", *rows]))
    given = ("--set", "signals=s.csv", "--set", "cluster_count=3")
    result = clusters("--features", "signals", *given, "--json").json
    assert adjusted_rand_score(list(kinds.values()), [result["clusters"][s] for s in kinds]) == 1
    assert result["later_silhouette"] < 0
    assert f"1 left out for too few prices or signals: {unknown}" in result["notes"]

    strategy = ("--strategy", "clustered", "--set", "cluster_features=signals", "--set", "forest_trees=5")
    span = ("--start", "2023-01-03", "--end", "2023-01-04")
    assert cli("backtest", "--data", data_folder, *span, *strategy, *given, "--json").json["orders"]


@pytest.mark.parametrize(
    ("row", "remedy"),
    [("2022-01-03,SYN001,high", "column of numbers"), ("2024-01-03,SYN001,1", "there are 0")],
)
def test_signals_that_cannot_be_clustered_say_why(clusters, tmp_path, row, remedy):
    (tmp_path / "s.csv").write_text(f"available,symbol,value\n{row}")
    outcome = clusters("--features", "signals", "--set", "signals=s.csv")
    assert outcome.code == 2 and remedy in outcome.message


def test_text_fits_80_columns_and_a_weekend_means_friday(clusters):
    outcome = clusters(day="2023-01-01")
    assert outcome.code == 0
    assert "up to 2022-12-30" in outcome.out
    assert max(map(len, outcome.out.splitlines())) <= 80


def test_names_the_stocks_that_it_left_out(clusters, market):
    result = clusters("--universe", ",".join([*market.symbols[:30], "NOPE"]), "--json").json
    assert "1 left out for too few prices: NOPE" in result["notes"]


def test_the_graphs_show_each_stock_near_its_own_cluster(clusters, tmp_path):
    result = clusters(
        "--set", "cluster_count=6", "--set", "cluster_health=0.3", "--report", "a/c.html", "--json"
    ).json
    before, after = (
        pd.concat(
            pd.DataFrame(
                {"x": t["x"], "y": t["y"], "trace": t["name"]}, [h.split("<")[1][2:] for h in t["hovertext"]]
            )
            for t in chart["data"][1:]
        )
        for chart in charts_of(tmp_path / "a" / "c.html")
    )
    assert set(after.index) == set(result["clusters"]) == set(before.index) - set(result["removed"])
    assert silhouette_score(after[["x", "y"]], after["trace"]) > 0.5


def test_a_cluster_keeps_its_number_and_the_page_lists_the_pruned(market, tmp_path):
    study = study_clusters(Settings(cluster_count=6, cluster_health=0.3), InMemory(market), DAY)
    assert (study.pruned.labels == study.plain.labels[study.pruned.labels.index]).mean() > 0.9
    write_cluster_report(tmp_path / "c.html", study)
    listed = (tmp_path / "c.html").read_text(encoding="utf-8").partition('id="pruned"')[2]
    assert sorted(re.findall(r"SYN\d+", listed)) == study.removed != []


def test_a_sectors_share_counts_the_stocks_that_have_none(market):
    known = market.membership.on(DAY)[0]
    study = study_clusters(Settings(), InMemory(replace(market, sectors={known: "Energy"})), DAY)
    (group,) = (group for group in study.groups(study.plain) if group.sector)
    assert group.sector_share == 1 / len(group.members) < 1


def test_a_sectors_name_stays_text_and_sectors_are_optional(market, tmp_path):
    marked = replace(market, sectors=dict.fromkeys(market.symbols, "<i>R&D</i>"))
    write_cluster_report(tmp_path / "c.html", study_clusters(Settings(), InMemory(marked), DAY))
    page = (tmp_path / "c.html").read_text(encoding="utf-8")
    assert "<i>R" not in page
    assert charts_of(tmp_path / "c.html")[0]["data"][1]["name"] == "0 &lt;i&gt;R&amp;D&lt;/i&gt;"

    study = study_clusters(Settings(), InMemory(replace(market, sectors={})), DAY)
    write_cluster_report(tmp_path / "c.html", study)
    assert study.scores.sector_agreement is None


@pytest.mark.parametrize(
    ("day", "args", "remedy"),
    [
        ("2025-06-02", [], "Choose a day that it covers"),
        ("9999-01-01", [], "--as-of should be a day from"),
        ("2018-03-01", [], "choose a later date"),
        ("2018-03-01", ["--features", "technical"], "choose a later date"),
        (DAY, ["--universe", "SYN001,SYN002"], "lower cluster_count"),
        (DAY, ["--features", "signals"], "--set signals=FILE"),
        (DAY, ["--prune", "all"], "'none', 'clusters', 'points'"),
    ],
)
def test_bad_input_names_the_remedy(clusters, day, args, remedy):
    outcome = clusters(*args, day=day)
    assert outcome.code == 2
    assert remedy in outcome.message


def test_on_real_prices_pruning_gives_the_reference_order_and_finds_utilities_and_banks(cli, real_data):
    results = [
        cli("clusters", "--data", real_data, "--as-of", "2019-12-31", "--prune", prune, "--json").json
        for prune in ("none", "clusters", "points")
    ]
    for key in ("silhouette", "later_silhouette", "sector_agreement"):
        assert results[0][key] < results[1][key] < results[2][key]
    labels = results[2]["clusters"]
    utilities, banks = (
        {labels[s] for s in names.split()} for names in ("DUK SO AEP XEL WEC", "JPM BAC PNC KEY RF")
    )
    assert len(utilities) == len(banks) == 1
    assert utilities != banks
