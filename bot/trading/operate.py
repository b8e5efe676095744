"""What a user may do to the account by hand. Callers hold the trading lock."""

from collections.abc import Sequence
from decimal import Decimal

from bot.errors import UsageError
from bot.trading.orders import set_holding
from bot.trading.reconcile import move_shares, stray_orders
from bot.trading.trader import Trader
from bot.trading.turn import Turn
from broker.base import ZERO
from storage.ledger.records import Pause

FLATTENED = Pause("Paused by `kellybot flatten`")


def start_flatten(trader: Trader) -> None:
    """Pause, and journal a run that sells all that the bot holds. The trader carries it out."""
    turn = trader.turn()
    pending = any(run.kind == "flatten" for run in trader.journal.unfinished_runs(turn.book.account))
    trader.journal.commit(
        FLATTENED, *([] if pending else [turn.new_run("flatten", turn.today.isoformat(), {})])
    )


def adopt(trader: Trader, symbols: Sequence[str]) -> dict[str, Decimal]:
    """Hand shares over to the bot, and return how many of each.

    While the ledger and the broker disagree, this accepts the broker's account of the bot's own shares, and
    hands over only the user's that are named. Otherwise no name means all.
    """
    turn = trader.turn()
    book, halted = turn.book, turn.synchronise() is not None
    before = dict(book.holdings)
    if turn.desk.live:
        raise UsageError("The bot has open orders. Run `kellybot rebalance` to settle them, then adopt.")
    if halted:
        _take_strays(turn)
        if halt := turn.synchronise(accept=True):
            raise UsageError(halt)
    for symbol in symbols or ([] if halted else [s for s, quantity in book.others.items() if quantity > 0]):
        if book.others.get(symbol, ZERO) <= 0:
            raise UsageError(f"The account holds no shares of {symbol} that are not the bot's already.")
        _take(turn, symbol, book.others.pop(symbol))
    trader.journal.commit(book)
    return {s: gained for s, held in book.holdings.items() if (gained := held - before.get(s, ZERO)) > 0}


def write_off(trader: Trader, symbol: str) -> Decimal:
    """Give up on a holding: its last value becomes a loss, and the bot leaves the shares alone."""
    turn = trader.turn()
    book = turn.book
    turn.synchronise()
    if not (held := book.holdings.get(symbol)):
        raise UsageError(f"The bot does not hold {symbol}. `kellybot status` lists what it holds.")
    loss = held * Decimal(book.prices[symbol])
    book.others[symbol] = book.others.get(symbol, ZERO) + held
    set_holding(book, symbol, ZERO)
    notice = turn.alerts.notice("info", f"{symbol} was written off")
    trader.journal.commit(book, notice, *turn.alerts.resolve(f"frozen:{symbol}"))
    return round(loss, 2)


def _take_strays(turn: Turn) -> None:
    """Book what another copy of the bot traded, as if this one had."""
    book, (_, foreign) = turn.book, turn.look()
    strays = stray_orders(foreign, book)
    if any(order.status == "open" for order in strays):
        raise UsageError(
            "Another Kellybot has open orders in this account. Stop it, let them finish, then adopt."
        )
    for order in strays:
        if gained := order.filled_quantity - book.foreign_fills.get(order.id, ZERO):
            sign, price = 1 if order.side == "buy" else -1, order.filled_value / order.filled_quantity
            book.cash -= sign * round(gained * price, 2)
            book.prices.setdefault(order.symbol, float(price))
            book.bought.setdefault(order.symbol, order.submitted_at.date())
            set_holding(book, order.symbol, book.holdings.get(order.symbol, ZERO) + sign * gained)
        book.foreign_fills[order.id] = order.filled_quantity


def _take(turn: Turn, symbol: str, quantity: Decimal) -> None:
    price = turn.positions[symbol].price or turn.broker.prices([symbol]).get(symbol, ZERO)
    turn.book.prices[symbol] = float(price)
    turn.book.bought.setdefault(symbol, turn.today)
    move_shares(turn.book, symbol, quantity)
