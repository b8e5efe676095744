import pytest

from tests.bot.research.support import plugin, prose, strict_json

QUICK = ("--set", "forest_trees=10", "--set", "boosting_rounds=10")


@pytest.fixture
def rebalance(cli, data_folder):
    def run(*more, now="2024-06-03"):
        return strict_json(cli("rebalance", "--now", now, "--data", data_folder, "--json", *QUICK, *more))

    return run


@pytest.fixture
def explain(cli):
    return lambda *arguments: strict_json(cli("explain", *arguments, "--json"))


def test_follows_a_pick_from_its_features_to_its_order(rebalance, explain, cli, market):
    run = rebalance("--universe", "sp500", "--set", "max_weight=0.02")
    symbol = max(run["targets"], key=run["targets"].get)
    found = explain(symbol.lower())
    (part,) = found["parts"]

    row, members = market.rows_through(market.days[0].fromisoformat(run["as_of"])) - 1, market.membership
    momentum = dict(zip(market.symbols, market.adj_close[row] / market.adj_close[row - 21] - 1, strict=True))
    peers = sorted((momentum[member] for member in members.on(market.days[row])), reverse=True)
    expected = {"value": pytest.approx(momentum[symbol]), "rank": peers.index(momentum[symbol]) + 1, "of": 57}
    assert part["features"]["momentum_1m"].items() >= {"of": 57, "rank": expected["rank"]}.items()
    assert part["features"]["momentum_1m"]["value"] == expected["value"]
    assert sum(feature["importance"] for feature in part["features"].values()) == pytest.approx(1)

    votes = part["votes"]
    p = 0.34 * votes["logistic"] + 0.33 * votes["forest"] + 0.33 * votes["boosting"]
    assert part["probability"] == pytest.approx(p)
    assert part["stake"]["kelly"] == pytest.approx(0.25 * (2 * p - 1))
    assert part["stake"]["capped"] == 0.02
    assert found["target"] == 0.02 * part["scale"] == run["targets"][symbol]
    assert found["orders"][0]["value"] == pytest.approx(100_000 * found["target"], abs=0.02)
    text = prose(cli("explain", symbol))
    assert all(
        words in text for words in ("forest's vote", "capped at 2.0% 2.00%", "the regime", "Order: buy")
    )
    assert "Logistic weight" in text and "Scores are not chances" in text and "probability" not in text


def test_says_why_not(rebalance, explain, market):
    universe = ",".join(market.symbols[:10])
    rebalance("--strategy", plugin("Scorer"), "--universe", universe, "--set", "top_n=7")
    parts = sorted((explain(symbol)["parts"][0] for symbol in market.symbols[:10]), key=lambda p: p["rank"])
    assert [part["picked"] for part in parts] == [True] * 5 + [False] * 5
    assert "Kelly stakes nothing" in parts[6]["why"]
    assert "ranks 8 of 10, and only the top 7" in parts[7]["why"]
    assert explain("SYN020")["parts"][0]["why"] == "Not picked: it is not in the universe."


def test_a_dry_run_and_any_past_run(rebalance, explain):
    real = rebalance("--strategy", "equal", "--universe", "SYN001,SYN002")
    dry = rebalance("--strategy", "equal", "--universe", "SYN002", "--dry-run", now="2024-07-01")
    last = explain("SYN001")
    assert (last["run"], last["dry_run"], last["target"]) == (dry["id"], True, 0)
    assert [(order["side"], order["status"]) for order in last["orders"]] == [("sell", "planned")]
    assert explain("SYN001", "--run", real["id"]) == explain("SYN001", "--run", "2024-06-03")
    assert explain("SYN001", "--run", real["id"])["target"] == 0.5


@pytest.mark.parametrize(
    ("strategy", "picked", "passed_over"),
    [
        ("kmeans", "highest mean RSI", "only the highest"),
        ("replicate", "is the exemplar of", "stands for it"),
        ("tracker", "together track SPY", "would not have tracked"),
        ("clustered", "its score ranks", "Not picked"),
    ],
)
def test_each_strategy_in_its_own_terms(rebalance, cli, market, strategy, picked, passed_over):
    targets = rebalance("--strategy", strategy)["targets"]
    assert picked in prose(cli("explain", next(iter(targets))))
    assert passed_over in prose(cli("explain", next(s for s in market.symbols if s not in targets)))


def test_a_blend_adds_up(rebalance, explain, cli, tmp_path):
    (tmp_path / "mix.csv").write_text("symbol,weight\nSYN001,0.8\n")
    rebalance(
        "--strategy", "equal:0.6,weights:0.4", "--universe", "SYN001,SYN002", "--set", "weights=mix.csv"
    )
    assert explain("SYN001")["target"] == pytest.approx(0.6 * 0.5 + 0.4 * 0.8)
    assert "x 0.4, its share of the blend 32.00%" in prose(cli("explain", "SYN001"))
    assert "the weights file gives it no weight" in prose(cli("explain", "SYN002"))


def test_bad_input(rebalance, cli):
    outcomes = {"no rebalance yet": cli("explain", "AAPL")}
    rebalance("--strategy", "equal", "--universe", "SYN001")
    outcomes |= {
        "not a symbol": cli("explain", "<b>"),
        "`kellybot history`": cli("explain", "A", "--run", "x"),
    }
    for words, outcome in outcomes.items():
        assert outcome.code == 2
        assert words in outcome.message


def test_shows_each_stage(rebalance, cli):
    flags = ["--strategy=equal", "--set=tranches=2", "--set=trade_fraction=0.5", "--set=exclude=SYN003"]
    rebalance(*flags, "--universe=SYN001")
    rebalance(*flags, "--universe=SYN001", now="2024-06-17")
    rebalance(*flags, "--universe=SYN002,SYN003", now="2024-07-01")
    text = prose(cli("explain", "SYN001"))
    assert "as selected 0.00%" in text and "last 2 selections 75.00%" in text and "last target 50.00%" in text
    assert "selections 12.50% exclude 0.00% Target: 0.00%. It is in `exclude`" in prose(
        cli("explain", "SYN003")
    )
