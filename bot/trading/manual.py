"""What a user may do to a portfolio by hand. None of it needs a strategy. Callers hold the trading lock."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from types import MappingProxyType

from msgspec.structs import replace

from bot.errors import UsageError
from bot.formats import money
from bot.trading.life import first_cash, unclaimed_cash
from bot.trading.recovery import recover_orders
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
    trader: Trader,
    symbols: Sequence[str],
    confirm: Callable[[list[str]], None] = lambda symbols: None,
    *,
    starting_cash: Mapping[str, Decimal] = MappingProxyType({}),
    is_chosen: bool = True,
) -> dict[str, dict[str, Decimal]]:
    """Hand shares over to the portfolio. Returns the shares that each portfolio gained, by its name.

    During a halt this accepts the broker's account of the bot's own shares, and hands over only those of the
    user's that are named. Otherwise no name means all, once `confirm` has let them pass. `recover_orders`
    explains the last two arguments.
    """
    tick = trader.tick()
    before, pause = tick.books.draft().balances, tick.pause
    halted = bool(tick.alerts.keys("halt:") or (pause and pause.by_guard))
    mismatch = tick.synchronise()
    if tick.manager.live:
        raise UsageError("The bot has open orders. Run `kellybot rebalance` to settle them, then adopt.")
    if mismatch:
        recover_orders(tick, starting_cash, is_chosen=is_chosen)
        if halt := tick.synchronise(accept=True):
            raise UsageError(halt)
    elif not is_chosen:
        raise UsageError("There are several portfolios. Name the one that is to adopt with --portfolio.")
    theirs = tick.books.balances[USER].shares
    if not (symbols or halted or mismatch) and (
        symbols := sorted(s for s, held in theirs.items() if held > 0)
    ):
        confirm(symbols)
    for symbol in symbols:
        _take(tick, symbol)
    tick.synchronise()
    return {
        portfolio.name: {
            symbol: gained
            for symbol, held in sorted(tick.books.balances[portfolio.id].shares.items())
            if (gained := held - before[portfolio.id].shares.get(symbol, ZERO)) > 0
        }
        for portfolio in tick.journal.portfolios(tick.state.id)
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
    price = tick.price(symbol)
    _hand_over(tick, "adoption", symbol, shares - max(back, ZERO), price)
    tick.portfolio = replace(tick.portfolio, prices=tick.portfolio.prices | {symbol: float(price)})


def _hand_over(tick: Tick, kind: str, symbol: str, shares: Decimal, price: Decimal) -> None:
    tick.books.add(tick.books.hand_over(tick.portfolio.id, tick.today, kind, symbol, shares, price))
