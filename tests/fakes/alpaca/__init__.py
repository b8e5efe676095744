"""A loopback Alpaca, trading and data hosts in one, that the real alpaca-py talks to over HTTP.

    with FakeAlpaca(now="2024-03-01 10:00", cash=100_000, prices={"AAPL": 200}) as alpaca:
        broker = alpaca.broker()        # an AlpacaBroker whose sleeps advance the fake's clock
        environment = alpaca.env()      # or KELLYBOT_BROKER and the APCA_* variables, for the CLI

Symbols are in Yahoo's spelling (BRK.B only on the wire). Amounts go in as any number or string, and come
out as Decimal. A time without a zone is New York's; a bare date is 10:00. As on a real paper account, margin
and short sales are allowed. No dividend, split or rename happens unless the test applies it.

Replies are always as untidy as real ones: the asset list repeats symbols and keeps relics, rows have nulls
and lack fields, the opening balance is a journal, and the list of actions has rows that change nothing.

Time stands still unless moved. Moving it fills, cancels and expires what falls due on the way.
    now, is_open, set_time(when), advance(seconds), next_session(at="10:00"), timestamp()
    realtime = True                     the clock also runs by itself, for code that really sleeps
    close_day(day), close_early(day, at="13:00")

Market
    set_prices({symbol: price}, traded_at=None)     lists new symbols; None removes a price; `traded_at`
                                                    pins the last trade's time, else it is always fresh
    set_asset(symbol, fractionable=, tradable=, active=), delist(symbol), remove_asset(symbol)
    other_assets = [row]                more rows for the asset list, such as recorded ones
    set_bars(symbol, frame)             indexed by date: open, high, low, close, volume (split-adjusted)
                                        and optionally adj_close
    set_closes(symbol, days, closes)    as traded, for raw bars. scale_closes(symbol, factor, since, until)
                                        changes them; so do a split, a rename and a delisting, from today on
    sip_history = False                 a key that is entitled to IEX alone: noisy closes, with gaps
    serves_bars = False                 a key that is refused all bars
    announce_split(symbol, day, ratio), announce_stock_dividend(symbol, day, rate),
    announce_rename(symbol, day, new_symbol), announce_spin_off(symbol, day, child, shares),
    announce_merger(symbol, day, acquirer=, shares=, cash=), announce_removal(symbol, day)      only list it
    apply_exchange(symbol, kept=, other=, shares=, cash=)       does a merger, spin-off or removal
    apply_split(symbol, ratio, adjust_quantity=True)    divides the price; False is what paper accounts do
    apply_rename(symbol, new_symbol, move_position=True)

Fills: set_fill(Fill(...), symbol=None, times=None), for the next `times` orders or all. See `Fill`.
    Fill()                              the default: pending_new in the reply, filled straight after
    INSTANT, NEVER, Fill(after=60), Fill(fraction="0.4"), Fill(fraction="0.4", rest="open"),
    Fill(fraction=0, rest="rejected"), Fill(after=None, cancel_after=30)
    fill(order), replace(order)         fills an open order now; edits it as a user would
    forget(order)                       an open order is gone without a trace

Account
    cash, account_id, blocked           plain attributes; new_account(cash) is a reset, with a new id
    set_position(symbol, quantity), deposit(amount), charge_fee(amount), post_activity(type, amount, **fields)
    pay_dividend(symbol, per_share)     now, with a `qty`
    declare_dividend(symbol, per_share, paid_on)    for those who hold it now; paid later, with no `qty`
    pay_merger(symbol, price)           delists it, and pays in two MA rows
    charges_fees = True                 CAT and REG fees at 20:06 on each day with a fill
    trade(symbol, quantity)             by hand, filled at once; negative sells
    place(symbol, side, qty=, client_order_id=, ...)    any order, as the body of a POST would give it
    hide_positions = True               the list comes back empty
    odd_values = True                   unknown statuses (on open orders), exchanges and asset classes, no
                                        easy_to_borrow, and crypto and option rows in the lists
    honour_position_intent = True       refuse a sell_to_close that would open a short; off, so shorts show
    rate_limit = 200                    requests a minute for each host, on the fake's clock; off when None
    key, secret                         others get a 401

Faults. Kinds: "504", "500", "html502", "reset", "silence", "empty200", "html200", "301", "429".
    fail(kind, method=None, path="", after=False, times=1, skip=0, lands_after=None)
        hits requests whose path starts with `path`, before or `after` they take effect; `times=None` is
        an outage; with `lands_after` the request takes effect that many fake seconds after the fault
    fail_randomly(rate, seed, kinds=QUICK_FAULTS)   all but "silence", which costs a real time-out
    heal(), faults_injected
    answer(method, path, text, status=200)          a fixed reply, such as a recorded one
    on_request, after_request = hook(request)       run on the server's thread, before and after the effect;
                                                    what they raise is raised again by close()

What happened
    requests, writes                    [Request(method, path, query, body)]
    orders, open_orders                 [FakeOrder], oldest first; `manual` marks the test's own
    positions, equity, lowest_cash, lowest_quantity
    oversells                           bodies of all sells, refused or not, for more than was free to sell
    refusals, rate_limited              [(body, message)], and the count of 429s that the limit caused
"""

from tests.fakes.alpaca.exchange import INSTANT, NEVER, FakeOrder, Fill
from tests.fakes.alpaca.faults import FAULTS, QUICK_FAULTS
from tests.fakes.alpaca.messages import Refusal, Request
from tests.fakes.alpaca.server import FakeAlpaca

__all__ = [
    "FAULTS",
    "INSTANT",
    "NEVER",
    "QUICK_FAULTS",
    "FakeAlpaca",
    "FakeOrder",
    "Fill",
    "Refusal",
    "Request",
]
