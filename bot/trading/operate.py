"""What a user may do to the account by hand. Callers hold the trading lock."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from bot.errors import UsageError
from bot.trading import book as books
from bot.trading.mismatch import stray_orders
from bot.trading.reconcile import foreign_trades
from bot.trading.trader import Trader
from bot.trading.turn import Turn
from broker.base import ZERO
from storage.ledger.records import FLATTENED


def start_flatten(trader: Trader) -> None:
    """Pause, and journal a run that sells all that the bot holds. The trader carries it out."""
    turn = trader.turn()
    pending = any(run.kind == "flatten" for run in trader.journal.unfinished_runs(turn.book.account))
    trader.journal.commit(
        FLATTENED, *([] if pending else [turn.new_run("flatten", turn.today.isoformat(), {})])
    )


def adopt(
    trader: Trader, symbols: Sequence[str], confirm: Callable[[list[str]], None] = lambda symbols: None
) -> dict[str, Decimal]:
    """Hand shares over to the bot, and return how many of each.

    During a halt this accepts the broker's account of the bot's own shares, and hands over only those of the
    user's that are named. Otherwise no name means all, once `confirm` has let them pass.
    """
    turn, pause = trader.turn(), trader.journal.pause()
    halted, before = bool(turn.alerts.keys("halt:") or (pause and pause.by_guard)), dict(turn.book.holdings)
    mismatch = turn.synchronise()
    if turn.desk.live:
        raise UsageError("The bot has open orders. Run `kellybot rebalance` to settle them, then adopt.")
    if mismatch:
        turn = trader.turn()  # a reconciliation that halts leaves its book half done
        _take_strays(turn)
        if halt := turn.synchronise(accept=True):
            raise UsageError(halt)
    book = turn.book
    if not (symbols or halted or mismatch) and (
        symbols := [s for s, held in book.others.items() if held > 0]
    ):
        confirm(symbols)
    for symbol in symbols:
        _take(turn, symbol)
    trader.journal.commit(book)
    return {s: gained for s, held in book.holdings.items() if (gained := held - before.get(s, ZERO)) > 0}


def write_off(trader: Trader, symbol: str) -> Decimal:
    """Give up on a holding: its last value becomes a loss, and the bot leaves the shares alone."""
    turn = trader.turn()
    if halt := turn.synchronise():
        raise UsageError(halt)
    book = turn.book
    if not (held := book.holdings.get(symbol)):
        raise UsageError(f"The bot does not hold {symbol}. `kellybot status` lists what it holds.")
    loss = held * Decimal(book.prices[symbol])
    books.transfer_shares(book, turn.today, symbol, -held, price=0)
    books.add_others(book, symbol, held)
    book.written_off[symbol] = book.written_off.get(symbol, ZERO) + held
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
    for day, symbol, shares, price in foreign_trades(strays, book):
        books.trade(book, day, symbol, shares, round(-shares * price, 2))
    book.foreign_fills |= {order.id: order.filled_quantity for order in strays}


def _take(turn: Turn, symbol: str) -> None:
    """Shares that were written off come back as a gain, as they left as a loss."""
    book = turn.book
    if (shares := book.others.get(symbol, ZERO)) <= 0:
        raise UsageError(f"The account holds no shares of {symbol} that are not the bot's already.")
    price = float(turn.positions[symbol].price or turn.broker.prices([symbol]).get(symbol, ZERO))
    paid_in = max(shares - book.written_off.pop(symbol, ZERO), ZERO) / shares
    books.transfer_shares(book, turn.today, symbol, shares, price * float(paid_in))
    books.add_others(book, symbol, -shares)
    book.prices[symbol] = price
    book.guesses.pop(symbol, None)
