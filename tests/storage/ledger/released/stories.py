"""What happens to a bot before and after an upgrade. Each `yield` names a moment at which one takes place.

Each uses only what the test rig had in the release of its format, since write.py plays it on that.
"""

from storage.market.synthetic import InMemory, write_folder
from tests.rig import rescale_history, scale_prices, steady_market

BLEND = ("--data=data", "--strategy=equal:0.6,weights:0.4", "--universe=AAPL,KO", "--set=weights=weights.csv")
STORIES = {}


def write_blend_data(folder):
    market = steady_market()
    for symbol, factor, day in (("AAPL", 1.1, "03-12"), ("MSFT", 0.9, "04-02"), ("KO", 1.05, "04-16")):
        scale_prices(market, symbol, factor, since=f"2024-{day}")
    scale_prices(market, "KO", 0.99, until="2024-04-02", fields=["adj_close"])
    write_folder(market, folder / "data")
    (folder / "weights.csv").write_text("symbol,weight\nAAPL,0.3\nMSFT,0.7\n")


def story(broker, version="0001", **settings):
    def register(play):
        STORIES[play.__name__] = play, broker, settings, version
        return play

    return register


def move(rig, day, **factors):
    """From `day` on, in the data and at the broker."""
    for symbol, factor in factors.items():
        scale_prices(rig.market, symbol, factor, since=day)
        if hasattr(rig, "alpaca"):
            if hasattr(rig.alpaca, "closes"):  # the fakes of the releases had no raw bars
                rig.alpaca.scale_closes(symbol, factor, day)
            rig.set_price(symbol, round(float(rig.alpaca.prices[symbol]) * factor, 4))


@story("simulator", cost_bps=10)
def simulator(rig):
    scale_prices(rig.market, "KO", 0.99, until="2024-03-07", fields=["adj_close"])
    rig.rebalance({"AAPL": 0.5, "KO": 0.25})
    yield "first-day"
    move(rig, "2024-03-05", AAPL=1.1, SPY=1.02)
    rig.rebalance(on="2024-03-11 17:00")
    rescale_history(rig, "2024-03-12", 10)
    rig.rebalance(on="2024-03-12")
    rig.rebalance(on="2024-03-13 17:00")
    yield "after-a-split"
    scale_prices(rig.market, "AAPL", 0.99, until="2024-03-13", fields=["adj_close"])  # listed a day late
    rescale_history(rig, "2024-03-18", 2, "KO")
    move(rig, "2024-03-20", KO=1.2)
    rig.rebalance({"AAPL": 0.25, "MSFT": 0.5}, on="2024-04-01")
    rig.rebalance(on="2024-04-02 17:00")


@story("simulator", drawdown_halt=0.1)
def halt(rig):
    move(rig, "2024-03-05", AAPL=0.8)
    move(rig, "2024-03-12", AAPL=1.5)
    rig.rebalance({"AAPL": 1.0})
    rig.rebalance(on="2024-03-05 17:00")
    yield "in-force"
    rig.rebalance(on="2024-03-06")
    rig.resume()
    rig.rebalance(on="2024-03-13 17:00")
    yield "long-over"
    rig.rebalance({"KO": 0.5}, on="2024-04-01")
    rig.rebalance(on="2024-04-02 17:00")


@story("alpaca")
def alpaca(rig):
    rig.alpaca.set_position("TSLA", 30)
    rig.rebalance({"AAPL": 0.5, "KO": 0.25})
    move(rig, "2024-03-05", AAPL=1.1, SPY=1.02)
    rig.go_to("2024-03-27")
    rig.alpaca.deposit(10_000)
    rig.alpaca.trade("TSLA", 4)
    rig.rebalance(on="2024-03-28 17:00")
    rig.want({"AAPL": 0.1, "MSFT": 0.4, "SPY": 0.4})
    rig.go_to("2024-04-01")
    rig.die_after_first_buy()
    yield "killed-half-way"
    rig.rebalance(on="2024-04-01 10:05")
    move(rig, "2024-04-02", MSFT=1.05)
    rig.rebalance(on="2024-04-02 17:00")


@story("alpaca")
def splits(rig):
    rig.rebalance({"AAPL": 0.4, "KO": 0.2, "MSFT": 0.2})
    rig.rebalance(on="2024-03-11 17:00")
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 10, adjust_quantity=False)
    rig.alpaca.announce_split("AAPL", "2024-03-12", 10)
    rescale_history(rig, "2024-03-12", 10)
    rig.rebalance(on="2024-03-12")
    yield "missed-today"
    rig.rebalance(on="2024-03-12 17:00")
    rig.alpaca.announce_split("KO", "2024-03-14", 2)
    rig.rebalance(on="2024-03-13")
    yield "stepped-around"
    rig.go_to("2024-03-14 09:00")
    rig.alpaca.apply_split("KO", 2)
    rescale_history(rig, "2024-03-14", 2, "KO")
    rig.rebalance(on="2024-03-14")
    rig.rebalance(on="2024-03-14 17:00")
    rig.go_to("2024-03-15 09:00")
    rig.alpaca.apply_split("MSFT", 4)
    rig.rebalance(on="2024-03-15")
    yield "not-yet-listed"
    rig.alpaca.announce_split("MSFT", "2024-03-15", 4)
    rescale_history(rig, "2024-03-15", 4, "MSFT")
    rig.rebalance(on="2024-03-15 17:00")
    rig.alpaca.set_position("AAPL", 2000)  # the broker puts it right
    rig.rebalance(on="2024-03-19 17:00")


@story("alpaca")
def rename(rig):
    rig.rebalance({"AAPL": 0.5, "KO": 0.2})
    rig.rebalance(on="2024-03-11 17:00")
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_rename("KO", "NEW")
    rig.source = InMemory(steady_market({"AAPL": 200, "NEW": 50, "SPY": 500}))
    rig.rebalance(on="2024-03-12")
    yield "not-yet-listed"
    rig.alpaca.announce_rename("KO", "2024-03-12", "NEW")
    rig.rebalance(on="2024-03-12 17:00")


@story("alpaca", "0002")
def missed(rig):
    """Release 0.2.0 did not count what the owed shares earned, so it read 0.9% where 5% is right."""
    rig.rebalance({"AAPL": 0.5})
    rig.rebalance(on="2024-03-11 17:00")
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 10, adjust_quantity=False)
    rig.alpaca.announce_split("AAPL", "2024-03-12", 10)
    rescale_history(rig, "2024-03-12", 10)
    rig.rebalance(on="2024-03-12 17:00")
    move(rig, "2024-03-14", AAPL=1.1)
    rig.rebalance(on="2024-03-14 17:00")
    yield "split-still-owed"
    rig.rebalance(on="2024-04-01")
    move(rig, "2024-04-02", AAPL=1.2)
    for day in ("04-02 17:00", "05-01", "06-03", "06-14 17:00"):
        rig.rebalance(on=f"2024-{day}")
    yield "split-long-ago"
    rig.rebalance({"KO": 0.5}, on="2024-07-01")
    rig.rebalance(on="2024-07-02 17:00")


@story("shared", "0002")
def three(rig):
    def take_turns(on, **weights):
        for name in rig.names:
            rig.act_for(name)
            rig.rebalance(weights.get(name), on=on if name == "a" else None)

    rig.alpaca.set_position("AAPL", 10)
    take_turns("2024-03-01", a={"AAPL": 0.5}, b={"AAPL": 0.2, "KO": 0.5}, c={"MSFT": 0.9})
    move(rig, "2024-03-05", AAPL=1.1, KO=0.9)
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 10)
    rig.alpaca.apply_split("MSFT", 2, adjust_quantity=False)
    rig.alpaca.announce_split("MSFT", "2024-03-12", 2)
    rescale_history(rig, "2024-03-12", 2, "MSFT")
    rescale_history(rig, "2024-03-12", 10)
    rig.alpaca.deposit(5_000)
    move(rig, "2024-03-13", MSFT=1.1)
    take_turns("2024-03-13 17:00")
    yield "portfolios"
    take_turns("2024-04-01", a={"KO": 0.5}, b={"AAPL": 0.6})
    move(rig, "2024-04-02", MSFT=1.05, KO=1.1)
    take_turns("2024-04-02 17:00")


STORIES["twin"] = simulator, "simulator", {"cost_bps": 10}, "0002"
