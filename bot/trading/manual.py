"""What a user may do to a portfolio by hand. None of it needs a strategy. Callers hold the trading lock."""

from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from bot.accounting.account import first_open_day
from bot.accounting.halts import stray_orders
from bot.accounting.reconcile import order_entries
from bot.errors import UsageError
from bot.formats import money
from bot.trading.life import first_cash, unclaimed_cash
from bot.trading.tick import Tick
from bot.trading.trader import Trader
from broker.base import ZERO, Simulator
from storage.ledger.records import FLATTENED, USER, Pause


def start_flatten(trader: Trader) -> None:
    """Pause, and journal a run that sells all that the portfolio holds. The trader carries it out."""
    tick = trader.tick()
    pending = any(run.kind == "flatten" for run in trader.journal.unfinished_runs(tick.portfolio.id))
    tick.commit(Pause(tick.portfolio.id, FLATTENED), *([] if pending else [tick.new_run("flatten", {})]))


def adopt(
    trader: Trader, symbols: Sequence[str], confirm: Callable[[list[str]], None] = lambda symbols: None
) -> dict[str, Decimal]:
    """Hand shares over to the portfolio, and return how many of each.

    During a halt this accepts the broker's account of the bot's own shares, and hands over only those of the
    user's that are named. Otherwise no name means all, once `confirm` has let them pass.
    """
    tick = trader.tick()
    before, pause = dict(tick.balance.shares), tick.pause
    halted = bool(tick.alerts.keys("halt:") or (pause and pause.by_guard))
    mismatch = tick.synchronise()
    if tick.manager.live:
        raise UsageError("The bot has open orders. Run `kellybot rebalance` to settle them, then adopt.")
    if mismatch:
        _take_strays(tick)
        if halt := tick.synchronise(accept=True):
            raise UsageError(halt)
    theirs = tick.books.balances[USER].shares
    if not (symbols or halted or mismatch) and (
        symbols := sorted(s for s, held in theirs.items() if held > 0)
    ):
        confirm(symbols)
    for symbol in symbols:
        _take(tick, symbol)
    tick.synchronise()
    held = tick.balance.shares
    return {
        symbol: gained for symbol in sorted(held) if (gained := held[symbol] - before.get(symbol, ZERO)) > 0
    }


def write_off(trader: Trader, symbol: str, price: Decimal = ZERO) -> Decimal:
    """Settle a holding at `price`, and return the loss from its last value.

    The simulator pays that price in cash. Any other broker keeps the shares, which become the user's.
    """
    tick = trader.tick()
    if halt := tick.synchronise():
        raise UsageError(halt)
    if not (held := tick.balance.shares.get(symbol)):
        raise UsageError(f"The bot does not hold {symbol}. `kellybot status` lists what it holds.")
    loss = held * (Decimal(tick.portfolio.prices.get(symbol, 0)) - price)
    if price and isinstance(tick.broker, Simulator):
        tick.broker.settle_holding(symbol, price)
    else:
        _hand_over(tick, "write_off", symbol, -held, price)
        tick.commit(tick.alerts.notice("info", f"{symbol} was written off"))
    trader.valued_on = None
    tick.synchronise()
    return round(loss, 2)


def deposit(trader: Trader, amount: Decimal) -> Decimal:
    """Move cash into the portfolio, or out if `amount` is negative, and return the cash that it then has.

    The simulator makes the money up. At any other broker it comes from the account's unclaimed cash.
    """
    tick = trader.tick()
    if halt := tick.synchronise():
        raise UsageError(halt)
    if not tick.reconciled:
        raise UsageError("The bot has open orders. Let them finish, then deposit.")
    tick.books.add(first_cash(tick))
    wanted = tick.balance.cash + amount
    if wanted < 0:
        raise UsageError(
            f"The portfolio has only {money(tick.balance.cash)} in cash, and nothing is sold for this."
        )
    if isinstance(tick.broker, Simulator):
        tick.broker.transfer(amount, tick.session.day)
        tick.synchronise()
    elif not (tick.shares_account or tick.settings.max_capital):
        raise UsageError(
            "The only portfolio at Alpaca has all of the account's cash. Move the money at Alpaca, "
            "or declare the portfolio in portfolios.toml."
        )
    elif amount > (spare := unclaimed_cash(tick)):
        raise UsageError(f"The account has only {money(spare)} of cash that no portfolio has.")
    tick.books.add(tick.books.transfer(tick.portfolio.id, tick.session.day, wanted - tick.balance.cash))
    tick.commit()
    return wanted


def _take_strays(tick: Tick) -> None:
    """Book what another copy of the bot traded, as if this one had."""
    strays, books, state = stray_orders(tick.look()[1], tick.books), tick.books, tick.state
    if any(order.status == "open" for order in strays):
        raise UsageError(
            "Another Kellybot has open orders in this account. Stop it, let them finish, then adopt."
        )
    trades = order_entries(books, state, strays, tick.portfolio.id, max(first_open_day(state), state.opened))
    if tick.journal.account_state(state.id):
        books.add(trades)
        return
    # A new ledger starts from the balances of now. What the other copy bought, and still holds, joins it.
    books.add(replace(entry, portfolio=USER, shares=ZERO, cash=ZERO) for entry in trades)
    tick.synchronise(accept=True)
    for symbol, held in dict(books.balances[USER].shares).items():
        if (bought := min(held, sum((e.shares for e in trades if e.symbol == symbol), ZERO))) > 0:
            _hand_over(tick, "adoption", symbol, bought, _price(tick, symbol))


def _take(tick: Tick, symbol: str) -> None:
    """Shares that were written off come back at the price at which they left."""
    if (shares := tick.books.balances[USER].shares.get(symbol, ZERO)) <= 0:
        raise UsageError(f"The account holds no shares of {symbol} that are not the bot's already.")
    written = [
        e
        for e in tick.books.entries(date.min, ["write_off"])
        if (e.portfolio, e.symbol) == (tick.portfolio.id, symbol)
    ]
    if (back := min(-sum((entry.shares for entry in written), ZERO), shares)) > 0:
        _hand_over(tick, "write_off", symbol, back, written[-1].price or ZERO)
    price = _price(tick, symbol)
    _hand_over(tick, "adoption", symbol, shares - max(back, ZERO), price)
    tick.portfolio = replace(tick.portfolio, prices=tick.portfolio.prices | {symbol: float(price)})


def _price(tick: Tick, symbol: str) -> Decimal:
    position = tick.positions.get(symbol)
    return (position and position.price) or tick.broker.prices([symbol]).get(symbol, ZERO)


def _hand_over(tick: Tick, kind: str, symbol: str, shares: Decimal, price: Decimal) -> None:
    """From the user to the portfolio, or back."""
    for owner, amount in ((tick.portfolio.id, shares), (USER, -shares)) if shares else ():
        source = f"{kind}/{tick.today}"
        tick.books.add([tick.books.entry(owner, tick.today, kind, source, symbol, amount, price=price)])
