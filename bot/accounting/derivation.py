"""Works out whose each change in the account is, from the facts of the last 30 sessions.

Facts are trades, payments, and the changes at the broker that neither explains. The entries made here follow
from those and from the confirmed corporate actions alone. They are worked out afresh at each reconciliation,
and whatever differs from what is booked becomes a further entry, so late or withdrawn news needs no rule.

For example, a portfolio holds 100 shares and the user 10. On Monday the broker shows 220. The 110 new ones
are booked as the user's `unexplained` change. On Tuesday a 2:1 split is confirmed. It gives the portfolio 100
shares and the user 10, and an `explained` entry takes the 110 back. Had the broker still shown 110 in all,
the new shares would have left again as its `error`. If the split is withdrawn, nothing derives those entries
any more, and further ones undo them.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple, get_args

from bot.accounting.books import CASH, Books, share_out
from bot.accounting.payments import entitled
from broker.base import CENT, SHARE_STEP, ZERO, ActionKind, CorporateAction, floor_shares
from storage.ledger.records import USER, Entry

ACTIONS = get_args(ActionKind)
# error: what an action should have brought, and the broker did not. explained: offsets an unexplained change.
# hand_sale, lost: a portfolio's shares that the user sold, or that left with no explanation.
# distribution: takes the cash that a stock brought from the user's remainder, where it was first booked.
DERIVED = (*ACTIONS, "error", "explained", "hand_sale", "lost", "distribution")
USERS_MOVES = ("hand_trade", "unexplained", "adoption", "proceeds")
EARLY = timedelta(days=7)  # a broker may act this long before an action's listed day
LATE = timedelta(days=14)  # a change that comes later than this is booked on its own day
DUST = Decimal("1e-6")


class Looks:
    """The days on which the entries show that the bot looked at the broker."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        own = (entry for entry in entries if not entry.source.startswith("order/"))  # not another copy's
        self._days = sorted({entry.day for entry in own if entry.kind in ("trade", "unexplained")})

    def next(self, day: date) -> date:
        """The first of them from `day` on. Whatever the broker had done by `day` was seen by then."""
        return next((looked for looked in self._days if looked >= day), date.max)


class _Slot(NamedTuple):
    owner: str
    day: date
    kind: str
    source: str
    symbol: str


class _Facts(NamedTuple):
    window: Sequence[Entry]  # all entries from the start on
    recent: Sequence[Entry]  # those that are derived or the user's, from a little earlier
    errors: Sequence[Entry]  # of any age
    applied: bool


def derive(
    books: Books,
    start: date,
    actions: Sequence[CorporateAction],
    price_of: Callable[[str], float | None],
    *,
    applied: bool,
) -> list[Entry]:
    """The entries that bring the books to what the facts and `actions` imply from `start` on.

    `applied` says that the broker has applied them all, however long it took.
    """
    recent = books.entries(start - EARLY, (*DERIVED, *USERS_MOVES))
    actions = [action for action in actions if action.day >= start and action.kind != "booked"]
    if not (recent or actions):
        return []
    facts = _Facts(
        books.entries(start) if _symbols(recent, actions) else [],
        recent,
        books.entries(date.min, ["error"]),
        applied,
    )
    best = _Replay(books, start, facts, actions, price_of, set()).run()
    # Shares that one action brought and a later one took may never have shown, and yet have come. While the
    # bot is down, 100 shares may split into 200 and then be merged away. The reading that leaves less
    # unexplained is taken.
    for place, action in enumerate(actions):
        unlooked = (a.symbol for a in actions[place + 1 :] if a.day <= best.looks.next(action.day))
        for symbol in {action.symbol, action.new_symbol}.intersection(unlooked):
            if (leg := (action.key, str(symbol))) in best.undelivered:
                other = _Replay(books, start, facts, actions, price_of, {*best.unseen, leg}).run()
                best = min(best, other, key=_Replay.misfit)
    wanted = best.wanted
    for entry in recent:
        if _is_open(entry, start):
            slot = _Slot(entry.portfolio, entry.day, entry.kind, entry.source, entry.symbol)
            shares, cash = wanted[slot]
            wanted[slot] = shares - entry.shares, cash - entry.cash
    draft = books.draft()
    for slot, (shares, cash) in wanted.items():
        if shares or cash:
            draft.add([draft.entry(*slot, shares, cash)])
    return draft.added


def _symbols(entries: Sequence[Entry], actions: Sequence[CorporateAction]) -> set[str]:
    named = {name for action in actions for name in (action.symbol, action.new_symbol)}
    return {symbol for symbol in named.union(entry.symbol for entry in entries) if symbol}


def _cash_tolerance(cash: Decimal) -> Decimal:
    """How far a payment may be from what the listed terms give, which are rounded."""
    return CENT + abs(cash) / 100


def _cause_day(entry: Entry) -> date:
    """The day of the action or change that a derived entry follows from."""
    return date.fromisoformat(entry.source[-10:])


def _is_open(entry: Entry, start: date) -> bool:
    return entry.kind in DERIVED and _cause_day(entry) >= start


class _Replay:
    """Goes through the days again, for just the symbols that something happened to."""

    def __init__(
        self,
        books: Books,
        start: date,
        facts: _Facts,
        actions: Sequence[CorporateAction],
        price_of: Callable[[str], float | None],
        unseen: set[tuple[str, str]],
    ) -> None:
        self.unseen, self.undelivered = unseen, set[tuple[str, str]]()
        self._mispaid = 0  # how many actions brought cash that is the price of some other number of shares
        self._errors, self._applied, recent = facts.errors, facts.applied, facts.recent
        self._given_up: dict[tuple[str, str], dict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        for entry in recent:  # by source and symbol, the shares that each portfolio has been booked to lose
            if entry.kind in ("hand_sale", "lost") and entry.portfolio != USER:
                self._given_up[entry.source, entry.symbol][entry.portfolio] -= entry.shares
        self._shown_on: dict[str, date] = {}  # by action, the day of the change that its first leg took
        self._start, self._actions, self._price_of = start, actions, price_of
        self.wanted: dict[_Slot, tuple[Decimal, Decimal]] = defaultdict(lambda: (ZERO, ZERO))
        self._changes: dict[str, dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        self._books = books
        self._proceeds: dict[str, dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        for entry in (entry for entry in recent if not _is_open(entry, start)):
            if entry.kind in ("unexplained", "explained"):
                self._changes[entry.symbol][entry.day] += entry.shares if entry.symbol else entry.cash
            elif entry.kind in ("proceeds", "distribution") and entry.portfolio == USER:
                self._proceeds[entry.symbol][entry.day] += entry.cash
        symbols = _symbols(recent, actions)
        self._held = {symbol: defaultdict(Decimal, books.holders(symbol)) for symbol in symbols}
        self.looks = Looks(facts.window)
        self._facts = []
        for entry in facts.window:
            if entry.shares and entry.symbol in symbols:
                self._held[entry.symbol][entry.portfolio] -= entry.shares
                if entry.kind not in ("unexplained", "explained") and not _is_open(entry, start):
                    self._facts.append(entry)

    def run(self) -> _Replay:
        steps: list[tuple[date, int, Callable[..., None], tuple]] = [
            *((action.day, 0, self._apply, (action,)) for action in self._actions),
            *((entry.day, 1, self._book, (entry,)) for entry in self._facts),
            *(
                (self._counts_from(symbol, day), 2, self._take_change, (symbol, day))
                for symbol, changes in self._changes.items()
                for day in changes
                if symbol and day >= self._start
            ),
        ]
        for _, _, step, arguments in sorted(steps, key=lambda step: step[:2]):
            step(*arguments)
        self._distribute()
        return self

    def misfit(self) -> int:
        """How many changes in shares stay unexplained, and how many deliveries are missing or do not fit."""
        left = sum(bool(change) for s, changes in self._changes.items() if s for change in changes.values())
        missing = {slot[3:] for slot, amounts in self.wanted.items() if slot.kind == "error" and any(amounts)}
        return left + len(missing) + self._mispaid

    def _counts_from(self, symbol: str, day: date) -> date:
        """A change that comes shortly before an action on that stock may be that action, and waits for it."""
        soon = (
            a.day for a in self._actions if symbol in (a.symbol, a.new_symbol) and day < a.day <= day + EARLY
        )
        return min(soon, default=day)

    def _add(self, slot: _Slot, shares: Decimal = ZERO, cash: Decimal = ZERO) -> None:
        before = self.wanted[slot]
        self.wanted[slot] = before[0] + shares, before[1] + cash
        if shares and slot.kind != "explained":
            self._held[slot.symbol][slot.owner] += shares

    def _book(self, entry: Entry) -> None:
        self._held[entry.symbol][entry.portfolio] += entry.shares
        if entry.kind == "hand_trade":
            self._cover(entry.symbol, entry.day, abs(entry.cash / entry.shares))
        elif entry.kind == "adoption" and entry.portfolio == USER:
            self._cover(entry.symbol, entry.day)

    def _take_change(self, symbol: str, day: date) -> None:
        """What no action has claimed of a day's change is the user's, unless it makes up an old error.

        For example, the broker left out 900 shares in March, and 900 turn up in June. They are the
        portfolio's.
        """
        change = self._changes[symbol][day]
        self._held[symbol][USER] += change
        missing = self._long_missing(symbol)
        if change and abs(change - sum(missing.values(), ZERO)) < min(abs(change) / 2, Decimal(1)):
            for owner, shares in share_out(change, missing, SHARE_STEP).items():
                self._add(_Slot(owner, day, "error", f"late/{symbol}/{day}", symbol), shares)
                self._add(_Slot(USER, day, "error", f"late/{symbol}/{day}", symbol), -shares)
        self._cover(symbol, day)

    def _long_missing(self, symbol: str) -> dict[str, Decimal]:
        """By portfolio, the shares that the broker has left out so far, and may yet bring."""
        missing: dict[str, Decimal] = defaultdict(Decimal)
        for entry in self._errors:
            if entry.symbol == symbol and entry.portfolio != USER and not _is_open(entry, self._start):
                missing[entry.portfolio] -= entry.shares
        for slot, (shares, _) in self.wanted.items():
            if slot.kind == "error" and slot.symbol == symbol and slot.owner != USER:
                missing[slot.owner] -= shares
        return {owner: shares for owner, shares in missing.items() if shares}

    def _cover(self, symbol: str, day: date, price: Decimal | None = None) -> None:
        """The user's own shares go first, and then the portfolios', by holding. A price makes it a sale.

        For example, the user has 10 shares, and two portfolios have 60 and 40. If the user sells 30, the
        portfolios give up 12 and 8, and get the cash for them.
        """
        held = self._held[symbol]
        portfolios = {owner: shares for owner, shares in held.items() if owner != USER and shares > 0}
        if portfolios and held[USER] < DUST and (taken := min(-held[USER], sum(portfolios.values(), ZERO))):
            kind = "hand_sale" if price else "lost"
            # Once shared out it stays so, or the trades later that day would change each one's part.
            booked = self._given_up[f"{kind}/{day}", symbol]
            parts = {
                owner: min(part, portfolios.get(owner, ZERO)) for owner, part in booked.items() if part > 0
            }
            parts = parts if sum(parts.values()) >= taken else portfolios
            for owner, shares in share_out(taken, parts, SHARE_STEP).items():
                booked[owner] -= shares
                cash = (shares * (price or ZERO)).quantize(CENT)
                self._add(_Slot(owner, day, kind, f"{kind}/{day}", symbol), -shares, cash)
                self._add(_Slot(USER, day, kind, f"{kind}/{day}", symbol), shares, -cash)

    def _apply(self, action: CorporateAction) -> None:
        """Each holder gets what the action gives. What was not delivered leaves again, as an error.

        An action has a leg for each thing that it changes. A merger of 100 shares for half a share and $10
        each has three: 100 old shares go, 50 new ones come, and so does $1,000. Each leg is looked for among
        the broker's changes by itself.
        """
        held = {owner: shares for owner, shares in self._held[action.symbol].items() if shares}
        if not held.keys() - {USER}:
            return
        legs = {
            action.symbol: {o: floor_shares(shares * action.ratio) - shares for o, shares in held.items()}
        }
        if action.new_symbol:
            legs[action.new_symbol] = {
                o: floor_shares(shares * action.new_ratio) for o, shares in held.items()
            }
        if action.cash and sum(held.values()) and (paid := self._collect(action, action.symbol)):
            self._move(action, action.kind, CASH, share_out(paid, held, CENT))
            self._mispaid += abs(paid - sum(held.values()) * action.cash) >= _cash_tolerance(paid)
        else:
            legs[CASH] = {owner: (shares * action.cash).quantize(CENT) for owner, shares in held.items()}
        for symbol, due in legs.items():
            if total := sum(due.values(), ZERO):
                self._move(action, action.kind, symbol, due)
                if short := total - self._claim(action, symbol, total):
                    self.undelivered.add((action.key, symbol))
                    self._fall_short(action, symbol, share_out(short, due, SHARE_STEP if symbol else CENT))

    def _fall_short(self, action: CorporateAction, symbol: str, short: dict[str, Decimal]) -> None:
        """Take back from each owner the part of a leg that did not come.

        Less than a share may have been paid in cash, which is no error. For example, 105 shares in a 1:10
        reverse split should be 10.5, and the broker gives 10 and the price of half a share.
        """
        total = sum(short.values(), ZERO)
        if symbol == action.symbol and not action.ratio:  # the broker still shows a stock that is no more
            self._move(action, "error", symbol, {USER: -total})
            return
        is_fraction = bool(symbol) and 0 < total < 1
        paid = self._collect(action, symbol) if is_fraction else ZERO
        if is_fraction and not paid and (price := self._price_of(symbol)):
            paid = self._claim(action, CASH, total * Decimal(price), slack=Decimal("0.3"))
        self._move(
            action, action.kind if paid else "error", symbol, {o: -shares for o, shares in short.items()}
        )
        for owner, cash in share_out(paid, short, CENT).items():  # cash for a fraction of a share
            self._add(_Slot(owner, action.day, action.kind, action.key, symbol), cash=cash)

    def _collect(self, action: CorporateAction, symbol: str) -> Decimal:
        """Take the cash that the broker's activities show for `symbol`, from shortly before the action on.

        Cash from shortly before the stock's next action on belongs to that one.
        """
        later = (a.day - EARLY for a in self._actions if a.symbol == symbol and a.day > action.day)
        until, paid = min(later, default=date.max), ZERO
        days = [day for day in self._proceeds[symbol] if action.day - EARLY <= day < until]
        for day in days:
            cash = self._proceeds[symbol].pop(day)
            self._add(_Slot(USER, day, "distribution", action.key, symbol), cash=-cash)
            paid += cash
        return paid

    def _distribute(self) -> None:
        """Cash that a stock brought, and that no action has taken, goes to those who held the stock.

        If shares left with no explanation, their loss moved no return, so the cash for them must not either.
        """
        for symbol, by_day in self._proceeds.items():
            if sum(self._changes.get(symbol, {}).values()) < 0:
                continue
            for day in (day for day in by_day if day >= self._start):
                slot = _Slot(USER, day, "distribution", f"distribution/{day}", symbol)
                self._add(slot, cash=-by_day[day])
                for owner, cash in share_out(by_day[day], entitled(self._books, symbol, day), CENT).items():
                    self._add(slot._replace(owner=owner), cash=cash)

    def _move(self, action: CorporateAction, kind: str, symbol: str, amounts: dict[str, Decimal]) -> None:
        for owner, amount in amounts.items():
            slot = _Slot(owner, action.day, kind, action.key, symbol or action.symbol)
            self._add(slot, amount if symbol else ZERO, ZERO if symbol else amount)

    def _claim(
        self, action: CorporateAction, symbol: str, due: Decimal, slack: Decimal | None = None
    ) -> Decimal:
        """How much of what is due the broker delivered, which then counts as explained.

        A change is taken whole if it is about right. With no `slack`, a larger one may hold it among others.
        For example, a split is due to bring 100 shares. A change of 99.5 is taken whole, and the rest counts
        as a fraction. Of a change of 130, 100 are taken, and 30 stay unexplained.
        """
        first, latest = action.day - EARLY, date.max if self._applied else self.looks.next(action.day + LATE)
        changes = {d: change for d, change in self._changes[symbol].items() if first <= d <= latest}
        tolerance = abs(due) * slack if slack else Decimal(1) if symbol else _cash_tolerance(due)
        following = [a for a in self._actions if a.day > action.day and a.symbol == symbol]
        until = min((a.day for a in following), default=date.max)
        repeated = min(
            (a.day for a in following if a.kind == "split" and a.ratio == action.ratio), default=date.max
        )
        last = action.day if until == date.max else until
        near = [d for d, c in changes.items() if c * due > 0 and abs(c - due) < tolerance and d < repeated]
        # Once the broker has been looked at, a larger change may as well be a later merger's shares.
        looked = self.looks.next(action.day)
        until = min([until, *(a.day for a in self._actions if a.day > looked and a.new_symbol == symbol)])
        larger = [d for d, change in changes.items() if not slack and change / due > 1 and d < until]
        if (action.key, symbol) in self.unseen:
            day, taken = min((d for d in self._changes[symbol] if d >= last), default=last), due
        elif not action.ratio and (action.key, action.symbol) in self.undelivered:
            return ZERO  # a broker that still shows the old shares has given nothing for them
        elif near or larger:
            # An exact amount is best, and then a change on the day that the rest of the action showed.
            gaps, shown = {d: abs(changes[d] - due) for d in near + larger}, self._shown_on.get(action.key)
            day = min(gaps, key=lambda d: (gaps[d] > CENT, d != shown, gaps[d]))
            taken = changes[day] if day in near else due
            self._shown_on.setdefault(action.key, day)
        elif self._applied:  # it says so, even if a sale had taken some of the shares already
            day, taken = min(changes, key=lambda d: abs(changes[d] - due), default=action.day), due
        else:
            return ZERO
        self._changes[symbol][day] -= taken
        slot = _Slot(USER, day, "explained", action.key, symbol)
        self._add(slot, -taken if symbol else ZERO, ZERO if symbol else -taken)
        return taken
