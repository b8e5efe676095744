from datetime import date

import numpy as np
import pytest

from bot import api
from bot.research.sweep.walk_forward import plan_windows
from storage.market.synthetic import synthetic_market, write_folder
from tests.bot.research.support import plugin, prose, strict_json

START, END = date(2023, 1, 1), date(2024, 6, 28)
GRID = {"lookback": [5, 60, 250]}


@pytest.fixture(scope="module")
def small():
    return synthetic_market(date(2021, 11, 1), END, 16, seed=3)


@pytest.fixture(scope="module")
def common(small, tmp_path_factory):
    write_folder(small, folder := tmp_path_factory.mktemp("small"))
    return {"data": folder, "strategy": plugin("Momentum")}


def walk(common, grid=GRID, lengths="6m:3m", **changes):
    return api.sweep(START, END, grid, jobs=1, walk_forward=lengths, **common | changes)


def test_windows_roll_forward_and_cover_every_session_once():
    windows = plan_windows("2Y : 18m", [], date(2019, 1, 1), date(2024, 3, 10))
    assert [tuple(map(str, vars(window).values())) for window in windows] == [
        ("2019-01-01", "2021-01-04", "2022-06-30"),
        ("2020-07-01", "2022-07-01", "2023-12-29"),
        ("2022-01-01", "2024-01-02", "2024-03-08"),
    ]


@pytest.mark.parametrize("rank", ["return", "tracking_error"])
def test_each_fold_takes_the_best_of_the_window_before_it(common, rank):
    found = walk(common, rank=rank)
    spy = api.backtest(START, END, **common).equity["benchmark_returns"]
    for fold in found.walk_forward.folds:
        past = found.returns[str(fold.train_start) : str(fold.start)].iloc[:-1]
        best = (1 + past).prod().idxmax() if rank == "return" else past.sub(spy, axis=0).std().idxmin()
        assert fold.settings == found.trials[best]["settings"]
    column = found.table["total_return" if rank == "return" else rank]
    assert column.is_monotonic_decreasing if rank == "return" else column.is_monotonic_increasing


def test_prices_from_a_folds_start_on_do_not_move_its_choice(common, small, tmp_path):
    before = walk(common).walk_forward.folds
    shock = np.ones_like(small.close)
    known = small.days.index(before[1].start)
    shock[known:] = np.random.default_rng(0).lognormal(0, 0.03, shock[known:].shape).cumprod(axis=0)
    write_folder(small.with_tables(lambda name: getattr(small, name) * shock), tmp_path / "other")
    after = walk(common, data=tmp_path / "other").walk_forward.folds
    assert [(f.settings, f.train_return) for f in after[:2]] == [
        (f.settings, f.train_return) for f in before[:2]
    ]
    assert [f.settings for f in after[2:]] != [f.settings for f in before[2:]]


def test_a_grid_of_one_is_the_plain_backtest(common):
    found = walk(common, {"lookback": [60]}, "5m:2m", rebalance_day=7).walk_forward
    plain = api.backtest("2023-06-01", END, lookback=60, rebalance_day=7, **common)
    assert found.backtest.summary() == plain.summary()


def test_one_account_trades_each_choice_and_pays_for_the_switch(common, small, tmp_path):
    files = [tmp_path / f"{symbol}.csv" for symbol in small.symbols[:4]]
    for file in files:
        file.write_text(f"symbol,weight\n{file.stem},1\n")
    costly = {"strategy": "weights", "cost_bps": 100, "cash_buffer": 0}
    found = walk(common, {"weights": list(map(str, files))}, "3m:3m", **costly).walk_forward
    assert found.default is None

    wealth, held = 1.0, None
    for fold in found.folds:
        row, column = small.days.index(fold.start), files.index(tmp_path / fold.settings["weights"])
        if column != held:
            opens = small.open[row] * small.adj_close[row] / small.close[row]
            wealth *= (1 if held is None else opens[held] * 0.99) / opens[column] / 1.01
            held = column
    assert len({fold.settings["weights"] for fold in found.folds}) > 1
    growth = 1 + found.backtest.summary()["total_return"]
    assert growth == pytest.approx(wealth * small.adj_close[-1, held], rel=0.002)
    assert growth == pytest.approx(np.prod([1 + fold.test_return for fold in found.folds]))


def test_the_command_shows_it_beside_hindsight_the_defaults_and_the_benchmark(cli, common, tmp_path):
    arguments = ("sweep", "--start", START, "--end", END, "--data", common["data"], "--jobs", 1)
    arguments += ("--grid", f"strategy=equal;{plugin('Scorer')}", "--strategy", "equal", "--universe", "all")
    arguments += ("--walk-forward", "6m:3m", "--rank", "return")
    found = strict_json(cli(*arguments, "--json"))["walk_forward"]
    assert (found["start"], found["end"]) == (found["folds"][0]["start"], found["folds"][-1]["end"])
    text = prose(cli(*arguments, "--report", "walk.html"))
    rows = {"walk-forward": found, "in-sample best": found["in_sample_best"], "SPY": found["benchmark"]}
    for name, figures in (rows | {"default settings": found["default"]}).items():
        assert f"{name} {figures['total_return']:+.1%}" in text
    assert "2024-04-01" in (tmp_path / "walk.html").read_text().partition("</main>")[0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lengths": "3:1"}, "such as 3y:1y"),
        ({"lengths": "1y:0m"}, "tests on one at least"),
        ({"lengths": "3y:1y"}, "leaves nothing to test"),
        ({"grid": {"cost_bps": [0, 10]}}, "cannot change its cost_bps"),
        ({"rank": "luck"}, "Choose sharpe, return or tracking_error"),
    ],
)
def test_bad_input_is_refused_before_any_trial(common, home, changes, words):
    with pytest.raises(api.UsageError, match=words):
        walk(common, **changes)
    assert not home.exists()
