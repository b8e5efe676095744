"""`kellybot status` and `history`, and how a run and a status read in the terminal."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, print_table, say, show_parts
from bot.errors import UsageError
from bot.formats import MISSING, money, percent, shares
from bot.ledger import find_portfolio, has_several, open_ledger
from bot.reports import standing
from bot.reports.status import (
    Status,
    declared_in,
    earlier_records,
    read_history,
    read_run,
    read_status,
    read_statuses,
)
from bot.settings import Settings
from storage.ledger.database import Ledger
from storage.ledger.records import MAIN, Portfolio

NOTHING_YET = "Nothing has been traded yet. Try `kellybot rebalance --dry-run`, or `kellybot demo`."


@with_settings()
def status(
    settings: Settings,
    portfolio: opt.Portfolio = None,
    account: opt.Account = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot status --portfolio momentum"""
    with open_ledger(settings) as ledger:
        if has_several(ledger, settings) and not (portfolio or account):
            statuses = read_statuses(ledger, declared_in(settings) if settings.portfolios else {})
            print_json({"portfolios": statuses}) if as_json else show_portfolios(statuses)
            if statuses and not as_json:
                say(f"To see one in full: kellybot status --portfolio {next(iter(statuses))}")
        else:
            result = _one_status(ledger, settings, portfolio, account)
            print_json(result) if as_json else show_status(result)
        for earlier in () if as_json or account else earlier_records(ledger):
            if portfolio in (None, earlier.name):
                say(f"\nThere is an earlier record: `kellybot status --account {earlier.account}`.")


def _one_status(ledger: Ledger, settings: Settings, name: str | None, account: str | None) -> Status:
    wanted, declared = (name or MAIN).lower(), declared_in(settings)
    if wanted in declared and wanted not in ledger.named() and not account:
        return read_statuses(ledger, {wanted: declared[wanted]})[wanted]
    found = find_portfolio(ledger, name, account)
    return read_status(ledger, found.id if found else None)


@with_settings()
def history(
    settings: Settings,
    run_id: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id, to see its orders.")
    ] = None,
    last: Annotated[int | None, typer.Option("--last", min=1, max=10**6, help="Only this many runs.")] = None,
    portfolio: opt.Portfolio = None,
    account: opt.Account = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot history --last 6"""
    with open_ledger(settings) as ledger:
        if run_id:
            run = _find_run(ledger, run_id)
            print_json({"runs": [run]}) if as_json else show_run(run)
        elif has_several(ledger, settings) and not (portfolio or account):
            named = ledger.named()
            histories = {name: {"runs": read_history(ledger, p.id, last)} for name, p in named.items()}
            print_json({"portfolios": histories}) if as_json else _show_histories(histories, named)
        else:
            found = find_portfolio(ledger, portfolio, account)
            runs = read_history(ledger, found.id if found else None, last)
            print_json({"runs": runs}) if as_json else _show_history(runs, found)


def _find_run(ledger: Ledger, run_id: str) -> dict[str, Any]:
    if not (run := ledger.run(run_id)):
        raise UsageError(f"There is no run {run_id}. `kellybot history` lists their ids.")
    return read_run(ledger, run)


def _show_histories(histories: Mapping[str, dict[str, Any]], named: Mapping[str, Portfolio]) -> None:
    if not histories:
        _show_history([], None)
    for place, (name, found) in enumerate(histories.items()):
        say(f"\n{name}" if place else name)
        _show_history(found["runs"], named[name])


def _show_history(runs: Sequence[dict[str, Any]], portfolio: Portfolio | None) -> None:
    if not runs:
        say("There has been no run yet.")
        return
    versions = [asdict(version) for version in portfolio.versions] if portfolio else []
    rows = (
        [
            *(str(run["date"]), run["id"] + (f" v{run['version']}" if len(versions) > 1 else "")),
            *("dry run" if run["dry_run"] else run["kind"], run["state"], run["regime"] or MISSING),
            *(percent(sum(run["targets"].values())), str(len(run["orders"]))),
            _dollars(sum(order["value"] for order in run["orders"])),
        ]
        for run in runs
    )
    print_table(
        ["Date", "Run", "Kind", "State", "Regime", "Invested", "Orders", "Traded"], rows, left=range(5)
    )
    _show_versions(versions)


def show_run(run: dict[str, Any]) -> None:
    title = "Dry run" if run["dry_run"] else run["kind"].capitalize()
    decided = f", on data to {run['as_of']}" if run["as_of"] else ""
    version = f", by version {run['version']}" if run["version"] > 1 else ""
    say(f"{title} {run['id']} of {run['date']}{version}{decided}.")
    if run["kind"] == "rebalance":
        invested = sum(run["targets"].values())
        regime, count = run["regime"] or "unknown", len(run["targets"])
        if (scale := run["regime_scale"] or 1) < 1:
            regime += f", which scaled the weights by {scale:g}"
        say(f"Regime: {regime}. Targets: {count} stocks, {percent(invested)} invested.")
    if run["orders"]:
        say()
        print_table(
            ["Side", "Symbol", "Shares", "Price", "Value", "Target", "Status"],
            (
                [
                    *(o["side"], o["symbol"], shares(o["quantity"]), money(o["price"]), money(o["value"])),
                    *(percent(run["targets"].get(o["symbol"], 0)), o["status"]),
                ]
                for o in run["orders"]
            ),
            left=(0, 1, 6),
        )
        say()
    for symbol, note in run["notes"].items():
        say(f"{symbol}: {note}")
    for fallback in run["fallbacks"]:
        say(f"Fallback: {fallback}")


def show_portfolios(statuses: Mapping[str, Status]) -> None:
    if not statuses:
        say(NOTHING_YET)
        return
    print_table(
        ["Portfolio", "Equity", "Return", "Benchmark", "Drawdown", "Verdict"],
        (
            [
                *(name, _dollars(s.get("equity")), percent(s.get("return_with_dividends"), signed=True)),
                *(percent(s.get("benchmark_return"), signed=True), percent(s.get("drawdown"))),
                s["verdict_label"],
            ]
            for name, s in statuses.items()
        ),
        left=(0, 5),
    )
    say()
    print_table(
        ["Portfolio", "Strategy", "Since", "Valued on", "State", "Next rebalance"],
        (
            [
                name,
                (s["strategy"] or MISSING) + (f" v{s['version']}" if s["version"] > 1 else ""),
                *(str(s["started"] or MISSING), str(s.get("valued_on") or MISSING)),
                *(standing.state(s), standing.next_rebalance(s)),
            ]
            for name, s in statuses.items()
        ),
        left=range(6),
    )
    say()
    for remark, names in standing.shared_remarks(statuses).items():
        say(f"{'All' if len(names) == len(statuses) > 1 else ', '.join(names)}: {_line(remark)}")
    if any(map(standing.is_replay, statuses.values())):
        say("A replay trades the past, so it is no forward evidence.")
    say("Returns include dividends. Times are New York's.")


def show_status(status: Status) -> None:
    if status["account"]:
        _show_account(status)
    else:
        say(NOTHING_YET)
    for remark in standing.remarks(status):
        say(_line(remark))


def _line(remark: standing.Remark) -> str:
    alert = f"Alert since {remark.since:%Y-%m-%d}: " if remark.since else ""
    return f"{alert}{remark.title}. {remark.text}"


def _show_account(status: Status) -> None:
    say(f"{standing.account_name(status['account'])}, as of {status['updated']:%Y-%m-%d}")
    if status["strategy"]:
        cadence = f", {status['cadence']}" if status["cadence"] else ""
        say(f"Portfolio {status['portfolio']} runs {status['strategy']}{cadence}")
    cash = f"{money(status['cash'])} ({percent(status['cash_share'])})"
    say(f"Equity {money(status['equity'])}, of which cash {cash}")
    if status["valued_on"]:
        _show_returns(status)
    if last := status["last_rebalance"]:
        regime = f", in a {status['regime']} regime" if status["regime"] else ""
        say(f"Last rebalance {last['date']}: {last['state']}{regime}")
    if status["next_rebalance"] and not (status["paused"] or standing.is_replay(status)):
        say(f"Next rebalance {standing.next_rebalance(status)}, New York time")
    if status["valued_on"]:
        say(f"\nVerdict: {status['verdict_label']}. {status['verdict_sentence']}")
        say(status["expected"]["sentence"])
    _show_versions(status["versions"])
    if status["holdings"]:
        say()
        print_table(
            ["Symbol", "Shares", "Price", "Value", "Weight", "Target"],
            (
                [
                    *(h["symbol"], shares(h["quantity"]), money(h["price"]), money(h["value"])),
                    *(percent(h["weight"]), percent(h["target"])),
                ]
                for h in status["holdings"]
            ),
        )
    show_parts(status["parts"])
    if owed := standing.owed(status):
        say(f"\n{owed}")
    if status["not_managed"]:
        say(f"\nYours, which the bot leaves alone: {standing.users_shares(status)}")


def _show_returns(status: Status) -> None:
    ours, whole, theirs = (
        percent(status[key], signed=True) for key in ("return", "return_with_dividends", "benchmark_return")
    )
    unpaid = f" ({whole} with unpaid dividends)" if whole != ours else ""
    benchmark, fall = standing.benchmark_name(status["benchmark"]), percent(-status["drawdown"])
    say(f"Return to {status['valued_on']}: {ours}{unpaid}; {benchmark} {theirs}; {fall} below the peak")
    if why := standing.unpaid_dividends(status):
        say(why)


def _show_versions(versions: Sequence[dict[str, Any]]) -> None:
    if len(versions) > 1:
        say()
        for version in versions:
            say(standing.describe_version(version))


def _dollars(amount: float | None) -> str:
    return money(amount).partition(".")[0]
