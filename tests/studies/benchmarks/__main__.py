"""Times every command as a whole process, at three sizes, beside vectorbt. Prints Markdown tables."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.studies.benchmarks.timing import print_table, rounds

HERE = Path(__file__).parent
DECADE, YEAR = "--start 2015-01-01 --end 2024-12-31", "--start 2024-01-01 --end 2024-12-31"
QUARTER = "--start 2024-10-01 --end 2024-12-31"
PUBLISHED = "--start 2023-02-01 --end 2024-12-31"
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
    "`compare`": "kellybot compare",
    "`export`": "kellybot export records",
    "`backup`": "kellybot backup copy.db",
    "`restore`": "kellybot restore copy.db --yes",
    "`pause`": "kellybot pause",
    "`resume`": "kellybot resume",
    "`adopt`": "kellybot adopt",
    "`flatten`": "kellybot flatten --yes",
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
    rows = []
    for stocks, folder in markets.items():
        ours = (
            f"kellybot backtest --strategy weights {DECADE} --json --set min_trade=0 --set starting_cash=1e6"
        )
        theirs = f"{peer} {HERE / 'vectorbt_peer.py'} {folder} 2015-01-01 2024-12-31 1e6"
        # Untimed, and so also the run on which vectorbt compiles.
        folded, _ = rounds([ours, theirs], 1, **on(folder / "folded"))
        a, b = rounds([ours, theirs], repeat, **on(folder))
        mine, peers = json.loads(a.output), json.loads(b.output)
        gaps = (
            f"{json.loads(t.output)['final_equity'] / peers['final_equity'] - 1:+.3%}" for t in (folded, a)
        )
        ratios = f"{b.seconds / a.seconds:.1f}x", f"{a.megabytes / b.megabytes:.0%}"
        rows.append([stocks, f"{mine['orders']:,}", a, b, *ratios, *gaps])
    header = [
        "Stocks",
        "Orders",
        "Kellybot",
        "vectorbt",
        "Speed",
        "Memory",
        "Equity gap",
        "With cash dividends",
    ]
    print_table(header, rows)


def time_commands(markets, repeat):
    columns = [
        rounds(COMMANDS.values(), repeat if count < 1000 else 1, **on(f)) for count, f in markets.items()
    ]
    print_table(
        ["Command", *(f"{count:,} stocks" for count in markets)], zip(COMMANDS, *columns, strict=True)
    )
    print_table(["Command", "Time"], zip(UNSIZED, rounds(UNSIZED.values(), repeat), strict=True))


def time_baselines(data, scripts, repeat):
    rows = []
    for title, (flags, baseline) in BASELINES.items():
        script, _, arguments = baseline.partition(" ")
        (ours,) = rounds([f"kellybot backtest --data {data} {flags} --json"], repeat)
        (theirs,) = rounds([f"{sys.executable} {scripts / script} {data} {arguments}"], 1)
        rows.append([title, ours, theirs, f"{theirs.seconds / ours.seconds:.1f}x"])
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
    parser.add_argument("--peer", type=Path, help="a Python that has vectorbt")
    parser.add_argument("--data", type=Path, help="real prices, for the strategies")
    parser.add_argument("--baselines", type=Path, help="a folder of the published methods as plain scripts")
    parser.add_argument("--stocks", type=int, nargs="*", default=[50, 500, 5000])
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        markets = {count: write_market(Path(scratch, str(count)), count) for count in options.stocks}
        if options.peer:
            real = {"real": write_market(Path(scratch, "real"), options.data)} if options.data else {}
            time_engine(markets | real, options.peer.absolute(), options.repeat)
        if markets:
            time_commands(markets, options.repeat)
    if options.data:
        time_research(options.data.absolute(), options.repeat)
    if options.data and options.baselines:
        time_baselines(options.data.absolute(), options.baselines.absolute(), options.repeat)


if __name__ == "__main__":
    main()
