"""An independent record of an account, kept by someone who is told the truth on the day."""

from collections import defaultdict

USER, CASH = "user", "$"


def worth(holdings, closes):
    return sum(amount * (1 if name == CASH else closes[name]) for name, amount in holdings.items() if amount)


def convert(holdings, symbol, becomes):
    """Each share of `symbol` becomes what `becomes` says: shares by symbol, and CASH."""
    held, holdings[symbol] = holdings[symbol], 0.0
    for name, amount in becomes.items():
        holdings[name] += held * amount


class Bookkeeper:
    def __init__(self, cash, main=None):
        """`cash` is by owner. The user's own money goes through the portfolio `main`, if there is one."""
        self.main, self.portfolios = main, [owner for owner in cash if owner != USER]
        self.held = {owner: defaultdict(float, {CASH: amount}) for owner, amount in cash.items()}
        # What the broker has left out: before today, and today.
        self.owed, self.newly_owed = (defaultdict(lambda: defaultdict(float)) for _ in range(2))
        self.growth, self.equity = ({owner: [] for owner in self.portfolios} for _ in range(2))
        self.last_equity, self.last_owed = dict(cash), defaultdict(float)
        # Today's: dividends that were earned less those that were paid, on real shares and on owed ones.
        self.earned, self.earned_on_owed, self.traded = defaultdict(float), defaultdict(float), set()
        self.users_cash = cash[USER]

    def trade(self, owner, symbol, shares, price):
        self.traded.add(owner)
        self.held[owner][symbol] += shares
        self.held[owner][CASH] -= shares * price
        held = {name: self.held[name][symbol] for name in self.portfolios}
        sold = min(-self.held[USER][symbol], sum(held.values()))
        for name in held if sold > 1e-9 else ():  # the user has sold more than their own
            part = sold * held[name] / sum(held.values())
            for who, sign in ((name, -1), (USER, 1)):
                self.held[who][symbol] += sign * part
                self.held[who][CASH] -= sign * part * price

    def action(self, symbol, becomes, applied):
        for owner, held in self.held.items():
            for owed in (self.owed[owner], self.newly_owed[owner]):
                convert(owed, symbol, becomes)
            if applied:
                convert(held, symbol, becomes)
            elif owner != USER:
                for name, amount in becomes.items():
                    self.newly_owed[owner][name] += held[symbol] * (amount - (name == symbol))
                held[symbol] *= symbol in becomes

    def forgive(self, owner, symbol):
        """Shares that were oversold are given to it at today's close."""
        oversold = -min(self.held[owner][symbol], 0)
        self.held[owner][symbol] += oversold
        self.newly_owed[owner][symbol] -= oversold
        self.traded.add(owner)

    def dividend(self, symbol, per_share):
        """On its ex-date. Returns a function that pays it."""
        due = {owner: held[symbol] * per_share for owner, held in self.held.items()}
        for owner, amount in due.items():
            self.earned[owner] += amount
            self.earned_on_owed[owner] += self.owed[owner][symbol] * per_share

        def pay():
            for owner, amount in due.items():
                self.held[owner][CASH] += amount
                self.earned[owner] -= amount

        return pay

    def close(self, closes):
        user, flows = self.held[USER], defaultdict(float)
        if self.main and abs(change := user[CASH] - self.users_cash) > 1e-9:
            spare = user[CASH] + worth({s: n for s, n in user.items() if s != CASH and n < -1e-6}, closes)
            flows[self.main] = spare if spare > 0 else max(spare, min(change, 0), -self.held[self.main][CASH])
            user[CASH] -= flows[self.main]
            self.held[self.main][CASH] += flows[self.main]
        self.users_cash = user[CASH]
        for owner in self.portfolios:
            if owner in self.traded:  # what was owed left at yesterday's close
                self.owed[owner].clear()
                self.last_owed[owner] = self.earned_on_owed[owner] = 0
            for name, amount in self.newly_owed.pop(owner, {}).items():
                self.owed[owner][name] += amount
            equity, owed, flow = (
                worth(self.held[owner], closes),
                worth(self.owed[owner], closes),
                flows[owner],
            )
            end = equity + owed + self.earned[owner] + self.earned_on_owed[owner] - min(flow, 0)
            day = end / (self.last_equity[owner] + self.last_owed[owner] + max(flow, 0))
            self.growth[owner].append(day * (self.growth[owner][-1] if self.growth[owner] else 1))
            self.equity[owner].append(equity)
            if owner in self.traded:
                self.owed[owner].clear()
                owed = 0
            self.last_equity[owner], self.last_owed[owner] = equity, owed
        for today in (self.earned, self.earned_on_owed, self.traded):
            today.clear()
