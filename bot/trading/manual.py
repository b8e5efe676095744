"""What a user may do to the account by hand. Callers hold the trading lock."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from bot.accounting import book as books
from bot.accounting.reconcile import foreign_trades, stray_orders
from bot.errors import UsageError
from bot.trading.tick import Tick
from bot.trading.trader import Trader
from broker.base import ZERO
from storage.ledger.records import FLATTENED, Period


def start_flatten(trader: Trader) -> None:
    """Pause, and journal a run that sells all that the bot holds. The trader carries it out."""
    tick = trader.tick()
    pending = any(run.kind == "flatten" for run in trader.journal.unfinished_runs(tick.book.account))
    trader.journal.commit(
        FLATTENED, *([] if pending else [tick.new_run("flatten", Period(tick.today, tick.today), {})])
    )


def adopt(
    trader: Trader, symbols: Sequence[str], confirm: Callable[[list[str]], None] = lambda symbols: None
) -> dict[str, Decimal]:
    """Hand shares over to the bot, and return how many of each.

    During a halt this accepts the broker's account of the bot's own shares, and hands over only those of the
    user's that are named. Otherwise no name means all, once `confirm` has let them pass.
    """
    tick, pause = trader.tick(), trader.journal.pause()
    halted, before = bool(tick.alerts.keys("halt:") or (pause and pause.by_guard)), dict(tick.book.holdings)
    mismatch = tick.synchronise()
    if tick.manager.live:
        raise UsageError("The bot has open orders. Run `kellybot rebalance` to settle them, then adopt.")
    if mismatch:
        tick = trader.tick()  # a reconciliation that halts leaves its book half done
        _take_strays(tick)
        if halt := tick.synchronise(accept=True):
            raise UsageError(halt)
    book = tick.book
    if not (symbols or halted or mismatch) and (
        symbols := [s for s, held in book.others.items() if held > 0]
    ):
        confirm(symbols)
    for symbol in symbols:
        _take(tick, symbol)
    trader.journal.commit(book)
    return {s: gained for s, held in book.holdings.items() if (gained := held - before.get(s, ZERO)) > 0}


def write_off(trader: Trader, symbol: str) -> Decimal:
    """Give up on a holding: its last value becomes a loss, and the bot leaves the shares alone."""
    tick = trader.tick()
    if halt := tick.synchronise():
        raise UsageError(halt)
    book = tick.book
    if not (held := book.holdings.get(symbol)):
        raise UsageError(f"The bot does not hold {symbol}. `kellybot status` lists what it holds.")
    loss = held * Decimal(book.prices[symbol])
    books.transfer_shares(book, tick.today, symbol, -held, price=0)
    books.add_others(book, symbol, held)
    book.written_off[symbol] = book.written_off.get(symbol, ZERO) + held
    notice = tick.alerts.notice("info", f"{symbol} was written off")
    trader.journal.commit(book, notice, *tick.alerts.resolve(f"frozen:{symbol}"))
    return round(loss, 2)


def _take_strays(tick: Tick) -> None:
    """Book what another copy of the bot traded, as if this one had."""
    book, (_, foreign) = tick.book, tick.look()
    strays = stray_orders(foreign, book)
    if any(order.status == "open" for order in strays):
        raise UsageError(
            "Another Kellybot has open orders in this account. Stop it, let them finish, then adopt."
        )
    for day, symbol, shares, price in foreign_trades(strays, book):
        books.trade(book, day, symbol, shares, round(-shares * price, 2))
    book.foreign_fills |= {order.id: order.filled_quantity for order in strays}


def _take(tick: Tick, symbol: str) -> None:
    """Shares that were written off come back as a gain, as they left as a loss."""
    book = tick.book
    if (shares := book.others.get(symbol, ZERO)) <= 0:
        raise UsageError(f"The account holds no shares of {symbol} that are not the bot's already.")
    price = float(tick.positions[symbol].price or tick.broker.prices([symbol]).get(symbol, ZERO))
    paid_in = max(shares - book.written_off.pop(symbol, ZERO), ZERO) / shares
    books.transfer_shares(book, tick.today, symbol, shares, price * float(paid_in))
    books.add_others(book, symbol, -shares)
    book.prices[symbol] = price
    book.guesses.pop(symbol, None)
