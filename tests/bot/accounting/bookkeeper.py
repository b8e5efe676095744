"""An independent record of an account, kept by someone who is told the truth on the day."""

from collections import defaultdict

USER = "user"


class Bookkeeper:
    def __init__(self, cash, main=None):
        """`cash` is by owner. The user's own money goes through the portfolio `main`, if there is one."""
        self.cash, self.main = defaultdict(float, cash), main
        self.shares = defaultdict(lambda: defaultdict(float))
        self.portfolios = [owner for owner in cash if owner != USER]
        self.growth = {owner: [] for owner in self.portfolios}
        self.equity = {owner: self.cash[owner] for owner in self.portfolios}
        self.paid_in, self.earned = defaultdict(float), defaultdict(float)  # today, and not in the balances
        self.users_cash = self.cash[USER]

    def trade(self, owner, symbol, shares, price):
        self.shares[owner][symbol] += shares
        self.cash[owner] -= shares * price
        held = {name: self.shares[name][symbol] for name in self.portfolios}
        sold = min(-self.shares[USER][symbol], sum(held.values()))
        for name in held if sold > 1e-9 else ():  # the user has sold more than their own
            part = sold * held[name] / sum(held.values())
            self.shares[name][symbol] -= part
            self.shares[USER][symbol] += part
            self.cash[name] += part * price
            self.cash[USER] -= part * price

    def action(self, symbol, kept, other, shares, cash, applied, closes):
        """What the broker leaves out was earned all the same, and has left the portfolio by the close."""
        for owner in (*self.portfolios, USER):
            held = self.shares[owner][symbol]
            if applied:
                self.shares[owner][symbol] = held * kept
                self.shares[owner][other] += held * shares
                self.cash[owner] += held * cash
            elif owner != USER:
                self.shares[owner][symbol] *= bool(kept)
                missed = (kept - 1) * closes[symbol] if kept else 0
                self.earned[owner] += held * (missed + shares * closes.get(other, 0) + cash)

    def dividend(self, symbol, per_share, paid):
        for owner in (*self.portfolios, USER):
            (self.cash if paid else self.earned)[owner] += self.shares[owner][symbol] * per_share

    def close(self, closes):
        change = self.cash[USER] - self.users_cash
        if self.main and abs(change) > 1e-9:
            spare = self.cash[USER] + sum(n * closes[s] for s, n in self.shares[USER].items() if n < -1e-6)
            moved = spare if spare > 0 else max(spare, min(change, 0), -self.cash[self.main])
            self.cash[USER], self.cash[self.main] = self.cash[USER] - moved, self.cash[self.main] + moved
            self.paid_in[self.main] += moved
        self.users_cash = self.cash[USER]
        for owner in self.portfolios:
            equity = self.cash[owner] + sum(n * closes[s] for s, n in self.shares[owner].items() if n)
            flow, growth = self.paid_in.pop(owner, 0), self.growth[owner]
            day = (equity + self.earned.pop(owner, 0) - min(flow, 0)) / (self.equity[owner] + max(flow, 0))
            growth.append(day * (growth[-1] if growth else 1))
            self.equity[owner] = equity
