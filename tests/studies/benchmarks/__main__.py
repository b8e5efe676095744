"""Times every command as a whole process, at three sizes, beside its peers. Prints Markdown tables."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.studies.benchmarks.features import time_features
from tests.studies.benchmarks.timing import print_table, rounds, speed

HERE = Path(__file__).parent
SCRIPTS = HERE / "scripts"
AGAIN, TREND = SCRIPTS / "again.py", f"{SCRIPTS}/trend.py:Trend"
TABLES = (
    "engine",
    "trend",
    "portfolios",
    "record",
    "features",
    "commands",
    "before",
    "research",
    "baselines",
)
TEN_YEARS, TEN_STOCKS = "2015-01-01 2024-12-31", "AAPL,MSFT,JPM,XOM,JNJ,PG,KO,WMT,HD,CAT"
DECADE, YEAR = "--start 2015-01-01 --end 2024-12-31", "--start 2024-01-01 --end 2024-12-31"
QUARTER = "--start 2024-10-01 --end 2024-12-31"
PUBLISHED = "--start 2023-02-01 --end 2024-12-31"
WALK = "--start 2022-01-01 --end 2024-12-31 --walk-forward 1y:1y"
FORTNIGHT = "--start 2024-12-09 --end 2024-12-20"
API = "from bot import api; api.backtest('2015-01-01', '2024-12-31', strategy='weights').equity"
# In order: the later ones read the ledger that the earlier ones write.
COMMANDS = {
    "`backtest`: `weights`, 1 year": f"kellybot backtest --strategy weights {YEAR} --json",
    "`backtest`: `weights`, 10 years": f"kellybot backtest --strategy weights {DECADE} --json",
    "the same through `bot.api`": f'{sys.executable} -c "{API}"',
    "`backtest`: `ensemble`, 1 year": f"kellybot backtest {YEAR} --json",
    "the same with `--report`": f"kellybot backtest {YEAR} --report report.html",
    "`backtest`: `kmeans`, 1 year": f"kellybot backtest --strategy kmeans {YEAR} --json",
    "`backtest`: `tracker`, 1 year": f"kellybot backtest --strategy tracker {YEAR} --json",
    "`backtest`: `clustered`, 3 months": f"kellybot backtest --strategy clustered {QUARTER} --json",
    "`backtest`: `replicate`, 2 weeks": f"kellybot backtest --strategy replicate {FORTNIGHT} --json",
    "`audit`, 1 year": f"kellybot audit {YEAR} --seeds 1 --days 1 --draws 10",
    "`sweep` of 10, 1 year": f"kellybot sweep {YEAR} --grid top_n=5:50:5",
    "`sweep` of 10, walking forward for 3 years": f"kellybot sweep {WALK} --grid top_n=5:50:5",
    "`clusters`": "kellybot clusters --as-of 2023-12-29 --prune points",
    "`regime`": "kellybot regime",
    "`data check`": "kellybot data check --as-of 2024-12-31",
    "`data update`": "kellybot data update",
    "`data export`, 1 year": f"kellybot data export prices.csv {YEAR}",
    "`replay`, 3 months": "kellybot replay --start 2024-09-03 --end 2024-11-29",
    "`rebalance --dry-run`": "kellybot rebalance --now 2024-12-02 --dry-run",
    "`rebalance`": "kellybot rebalance --now 2024-12-02",
    "`status`": "kellybot status",
    "`history`": "kellybot history",
    "`explain`": "kellybot explain SYN001",
    "`dashboard`": "kellybot dashboard",
    "`deposit`": "kellybot deposit 100",
    "`compare`": "kellybot compare",
    "`export`": "kellybot export records",
    "`backup`": "kellybot backup copy.db",
    "`restore`": "kellybot restore copy.db --yes",
    "`pause`": "kellybot pause",
    "`resume`": "kellybot resume",
    "`adopt`": "kellybot adopt",
    "`flatten`": "kellybot flatten --yes",
}
LONG_RECORD = {
    "`status`": "kellybot status",
    "the dashboard": "kellybot dashboard",
    "`history --last 20`": "kellybot history --last 20",
    "`export`": "kellybot export records",
    "`rebalance --force`": "kellybot rebalance --now 2024-12-31 --force",
}
UNSIZED = {"`--help`": "kellybot --help", "`init`": "kellybot init", "`demo`": "kellybot demo"}
# Ours, and the plain script of the same method.
BASELINES = {
    "`ensemble`, 2023-02 to 2024-12": (PUBLISHED, "ensemble.py"),
    "`ensemble`, 2012 to 2024": ("--start 2012-01-01 --end 2024-12-31", "ensemble.py 2012-01 2024-12"),
    "`kmeans`, 2019-02 to 2024-12": ("--strategy kmeans --start 2019-02-01 --end 2024-12-31", "kmeans.py"),
    "`replicate`, 2010": ("--strategy replicate --start 2010-01-01 --end 2010-12-31", "replicate.py"),
}


def write_market(folder, stocks):
    """In a child, as every later process would inherit this one's peak of memory."""
    subprocess.run([sys.executable, HERE / "markets.py", folder, str(stocks)], check=True)
    return folder


def on(folder):
    settings = {"DATA": folder, "UNIVERSE": "all", "WEIGHTS": folder / "weights.csv"}
    return {f"KELLYBOT_{name}": str(value) for name, value in settings.items()}


def time_engine(markets, peer, repeat):
    """Whole processes, and then a second call in one process, as in a notebook."""
    whole, notebook = [], []
    for stocks, folder in markets.items():
        flags = "--json --set min_trade=0 --set starting_cash=1e6"
        ours, case = f"kellybot backtest --strategy weights {DECADE} {flags}", f"{folder} {TEN_YEARS} 1e6"
        api, vectorbt, polars = (
            f"{SCRIPTS}/weights_{n}.py {case}" for n in ("kellybot", "vectorbt", "polars")
        )
        # Untimed, and so also the run on which vectorbt compiles.
        folded, *_ = rounds([ours, f"{peer} {vectorbt}"], 1, **on(folder / "folded"))
        processes = [ours, f"{sys.executable} {api}", f"{peer} {vectorbt}", f"{peer} {polars}"]
        a, script, b, floor = rounds(processes, repeat, **on(folder))
        gaps = (f"{_equity(timing) / _equity(b) - 1:+.3%}" for timing in (folded, a))
        orders = f"{json.loads(a.output)['orders']:,}"
        whole.append([stocks, orders, b, a, speed(a, b), script, speed(script, b), floor, *gaps])
        again = [f"{sys.executable} {AGAIN} {api}", f"{peer} {AGAIN} {vectorbt}", f"{peer} {AGAIN} {polars}"]
        a, b, floor = rounds(again, repeat, self_timed=True)
        notebook.append([stocks, a, b, speed(a, b), floor])
    gaps = ["Equity gap", "With cash dividends"]
    print_table(
        ["Stocks", "Orders", "vectorbt", "Command", "Speed", "API", "Speed", "polars-backtest", *gaps], whole
    )
    print_table(["Stocks", "Kellybot, again", "vectorbt, again", "Speed", "polars-backtest, again"], notebook)


def _equity(timing):
    return json.loads(timing.output)["final_equity"]


def time_trend(markets, peer, repeat):
    rows = []
    for title, (folder, symbols) in markets.items():
        ours = f"kellybot backtest --data {folder} --strategy {TREND} --universe {symbols} {DECADE} --json"
        a, b = rounds([ours, f"{peer} {SCRIPTS}/trend_bt.py {folder} {TEN_YEARS} {symbols}"], repeat)
        rows.append([title, a, b, speed(a, b), f"{_equity(a) / _equity(b) - 1:+.1%}"])
    print_table(["Daily trend filter", "Kellybot", "bt", "Speed", "Equity gap"], rows)


def time_portfolios(markets, repeat):
    """A rebalance that is due, of one portfolio and of twenty that differ in sizing."""
    rows = []
    for stocks, folder in markets.items():
        timings = []
        for count in (1, 20):
            tables = (f"[p{n}]\ntop_n = {5 + n}\nkelly_fraction = {(n + 1) / 20}\n" for n in range(count))
            (file := folder / f"{count}.toml").write_text("".join(tables))
            jobs = [f"kellybot rebalance --now {day}" for day in ("2024-11-01", "2024-12-02", "2024-12-03")]
            timings.append(rounds(jobs, repeat, **on(folder), KELLYBOT_PORTFOLIOS=str(file)))
        for job, one, twenty in zip(("first", "due", "not due"), *timings, strict=True):
            rows.append([stocks, job, one, twenty, speed(one, twenty)])
    print_table(["Stocks", "Rebalance", "1 portfolio", "20 portfolios", "Cost"], rows)


def time_long_record(folder, repeat):
    """What is read often, on a ledger of ten years of daily rebalances."""
    with TemporaryDirectory() as home:
        settings = on(folder) | {"KELLYBOT_HOME": home, "KELLYBOT_STRATEGY": TREND}
        settings["KELLYBOT_UNIVERSE"] = synthetic(10)
        replay = rounds(["kellybot replay --start 2015-01-01 --end 2024-12-30"], 1, **settings)
        timings = replay + rounds(LONG_RECORD.values(), repeat, **settings)
    print_table(["Ten years of daily entries", "Time"], zip(["`replay`", *LONG_RECORD], timings, strict=True))


def synthetic(count):
    return ",".join(f"SYN{number + 1:03}" for number in range(count))


def time_commands(markets, repeat):
    columns = [
        rounds(COMMANDS.values(), repeat if count < 1000 else 1, **on(f)) for count, f in markets.items()
    ]
    print_table(
        ["Command", *(f"{count:,} stocks" for count in markets)], zip(COMMANDS, *columns, strict=True)
    )
    print_table(["Command", "Time"], zip(UNSIZED, rounds(UNSIZED.values(), repeat), strict=True))


def time_against(checkout, folder, repeat):
    """Each command here and in a checkout of another version, in turn, and each in a home of its own."""
    titles = [
        title
        for title, command in (COMMANDS | UNSIZED).items()
        if not re.search("walk-forward|init|dashboard|deposit", command)
    ]
    commands = [
        f"env PYTHONPATH={root} KELLYBOT_HOME={side} "
        + (COMMANDS | UNSIZED)[title]
        .replace("kellybot ", f"{sys.executable} -P -m bot ")
        .replace("copy.db", f"{side}.db")
        for title in titles
        for side, root in (("ours", HERE.parents[2]), ("theirs", checkout))
    ]
    timings = rounds(commands, repeat, **on(folder))
    rows = [
        (title, a, b, speed(a, b)) for title, a, b in zip(titles, timings[::2], timings[1::2], strict=True)
    ]
    print_table(["Command", "This version", checkout.name, "Speed"], rows)


def time_baselines(data, scripts, repeat):
    rows = []
    for title, (flags, baseline) in BASELINES.items():
        script, _, arguments = baseline.partition(" ")
        (ours,) = rounds([f"kellybot backtest --data {data} {flags} --json"], repeat)
        (theirs,) = rounds([f"{sys.executable} {scripts / script} {data} {arguments}"], 1)
        rows.append([title, ours, theirs, speed(ours, theirs)])
    print_table(["Backtest", "Kellybot", "Plain script", "Speed"], rows)


def time_research(data, repeat):
    single = f"kellybot backtest --data {data} {PUBLISHED}"
    grid = "--grid kelly_fraction=0.1:1:0.1 --grid top_n=3:30:3"
    commands = {
        "`backtest --json`": f"{single} --json",
        "`backtest --report`": f"{single} --report report.html",
        "`sweep` of 100 sizing settings": f"kellybot sweep --data {data} {PUBLISHED} {grid}",
    }
    for name in ("ensemble", "kmeans", "clustered", "replicate", "tracker"):
        live = f"kellybot rebalance --data {data} --now 2024-06-03 --dry-run --universe sp500"
        commands[f"One decision on the S&P 500: `{name}`"] = f"{live} --strategy {name}"
    print_table(["Command", "Time"], zip(commands, rounds(commands.values(), repeat), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="a Python that has vectorbt, bt and polars-backtest")
    parser.add_argument("--data", type=Path, help="real prices, for the strategies")
    parser.add_argument("--baselines", type=Path, help="a folder of the published methods as plain scripts")
    parser.add_argument("--before", type=Path, help="a checkout of an earlier version, to time beside this")
    parser.add_argument("--stocks", type=int, nargs="+", default=[50, 500, 5000])
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    peer, data, scripts = (
        path and path.absolute() for path in (options.peer, options.data, options.baselines)
    )
    wanted, repeat = options.only, options.repeat
    with TemporaryDirectory() as scratch:
        markets = {count: write_market(Path(scratch, str(count)), count) for count in options.stocks}
        smallest = markets[min(markets)]
        if "engine" in wanted and peer:
            real = {"real": write_market(Path(scratch, "real"), data)} if data else {}
            time_engine(markets | real, peer, repeat)
        if "trend" in wanted and peer:
            sizes = {
                f"{n} stocks": (markets[m], synthetic(n)) for n, m in ((10, 50), (100, 500)) if m in markets
            }
            time_trend(sizes | ({"10 real stocks": (data, TEN_STOCKS)} if data else {}), peer, repeat)
        if "portfolios" in wanted:
            time_portfolios(markets, repeat)
        if "record" in wanted:
            time_long_record(smallest, repeat)
        if "features" in wanted:
            time_features({count: markets[count] for count in sorted(markets)[:2]}, 1)
        if "commands" in wanted:
            time_commands(markets, repeat)
        if "before" in wanted and options.before:
            for folder in markets.values():
                time_against(options.before.absolute(), folder, repeat)
    if "research" in wanted and data:
        time_research(data, repeat)
    if "baselines" in wanted and data and scripts:
        time_baselines(data, scripts, repeat)


if __name__ == "__main__":
    main()
