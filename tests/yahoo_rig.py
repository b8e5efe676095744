"""The default set-up: the live simulator, on a loopback Yahoo through the real cache."""

from bot.simulation.market import build_simulator
from storage.market.market import PRICES
from tests.fakes.yahoo import FakeYahoo
from tests.rig import SimulatorRig


class YahooRig(SimulatorRig):
    def start(self, prices, now, cash):
        super().start(prices, now, cash)
        self.yahoo, self.source = FakeYahoo(self.market, self.clock.now.date()), None
        self.yahoo.now = self.clock
        self.enter_context(self.yahoo)

    def broker(self, decider=None, ledger=None):
        if not decider:
            return self.trader().broker
        return build_simulator(self.settings, decider.loader, self.clock, "simulated", ledger, live=True)

    def go_to(self, when):
        super().go_to(when)
        self.yahoo.today = self.clock.now.date()

    def scale(self, factor, first=None, last=None, fields=PRICES):
        self.yahoo.bars["AAPL"].loc[first:last, list(fields)] *= factor

    def close(self, *days):
        for day in days:
            self.rebalance(on=f"2024-{day} 17:00")
