"""`kellybot demo`: the product at work on a synthetic market."""

from bot.cli import options as opt
from bot.cli.output import print_json, progress_bar, say, write
from bot.cli.status import show_portfolios
from bot.logs import start_logging
from bot.service.demo import CAPTION, run_demo, users_home


def demo(as_json: opt.Json = False) -> None:
    """It uses only the folder `demo` in the home, and none of your other settings.

    Example: kellybot demo
    """
    start_logging("warning", ())
    with progress_bar("Replaying 2023 and 2024") as progress:
        result = run_demo(users_home(), progress)
    if as_json:
        print_json(result)
        return
    say(f"{CAPTION}\n")
    show_portfolios(result["portfolios"])
    write(f"\nOpen the report in a browser, to see the backtest of ensemble:\n  {result['report']}")
    write(f"The dashboard compares the three, as the daemon would:\n  {result['dashboard']}")
    say("Next, on real prices: kellybot rebalance --dry-run")
