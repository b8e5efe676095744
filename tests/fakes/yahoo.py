"""A loopback Yahoo, Wikipedia and factor library, which the real yfinance and requests talk to over HTTP.

    with FakeYahoo(market, today=date(2024, 6, 3)) as yahoo:   # `today` has an unfinished bar

While it is open, this process's requests to any host but loopback arrive here, and the downloader's clock
says 10:00 on `today` and its pauses take no time. yfinance must use requests, as tests/conftest.py arranges.
"""

import json
import threading
from contextlib import ExitStack
from datetime import date, datetime, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
from requests.adapters import HTTPAdapter

from storage.market.calendar import NEW_YORK
from storage.market.market import FIELDS
from storage.market.online import source

NOT_FOUND = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
STUB = {"exchangeName": "YHD", "firstTradeDate": None, "exchangeTimezoneName": NEW_YORK.key}
FAULTS = {
    "429": (429, b"Too Many Requests"),
    "404": (404, {"chart": {"result": None, "error": NOT_FOUND}}),
    "500": (500, {"chart": {"result": None, "error": {"code": "Internal", "description": "Internal error"}}}),
    "html": (502, b"<html>Bad gateway</html>"),
    "blank": (200, b""),
    "stub": (200, {"chart": {"result": [{"meta": STUB, "indicators": {"quote": [{}]}}], "error": None}}),
    "reset": None,
}


class FakeYahoo:
    def __init__(self, market, today):
        index = pd.DatetimeIndex(market.dates)
        self.bars = {
            symbol: pd.DataFrame({name: getattr(market, name)[:, column] for name in FIELDS}, index).dropna()
            for column, symbol in enumerate(market.symbols)
        }
        self.today = today
        self.splits = {}  # symbol: {day: ratio}
        self.dividends = {}  # symbol: {day: amount}
        self.evening = False  # the last close is null, as it is for an hour after the session
        self.shares = {}  # symbol: {day: count}
        self.recorded = {}  # symbol: a chart body, served whatever is asked
        self.pages = {}  # the end of a path: bytes
        self.fault = lambda symbol: None  # a key of FAULTS, "empty" or None
        self.requests = []  # paths
        self.agents = {}  # path: the last user agent
        self.served = []  # (symbol, bars) of each chart
        self.waits = []

    def now(self):
        return datetime.combine(self.today, time(20, 30) if self.evening else time(10), NEW_YORK)

    def split(self, symbol, day, ratio):
        """As Yahoo does: all of the history is put on the new scale."""
        self.bars[symbol][list(FIELDS[:5])] /= ratio
        self.bars[symbol]["volume"] *= ratio
        self.splits.setdefault(symbol, {})[day] = ratio

    def __enter__(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.fake = self
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        send = HTTPAdapter.send

        def reroute(adapter, request, *args, **options):
            if urlsplit(request.url).hostname != "127.0.0.1":
                request.url = f"http://127.0.0.1:{server.server_port}{request.path_url}"
            return send(adapter, request, *args, **options | {"proxies": {}})

        self._stack = ExitStack()
        self._stack.callback(server.server_close)
        self._stack.callback(server.shutdown)
        self._stack.enter_context(patch.object(HTTPAdapter, "send", reroute))
        self._stack.enter_context(patch.object(source, "utc_now", self.now))
        self._stack.enter_context(patch.object(source, "pause", self.waits.append))
        return self

    def __exit__(self, *_):
        self._stack.close()

    def reply(self, path, query, agent):
        self.requests.append(path)
        self.agents[path] = agent
        last = path.rpartition("/")[2]
        if "/chart/" in path or "/timeseries/" in path:
            if (fault := self.fault(last)) in FAULTS:
                return FAULTS[fault]
            if "/timeseries/" in path:
                return 200, self._counts(last)
            if last in self.recorded:
                return 200, self.recorded[last]
            return (200, self._chart(last, query, fault == "empty")) if last in self.bars else FAULTS["404"]
        if last == "getcrumb":
            return 200, b"crumb"
        if "/wiki/" in path and agent.startswith("python-requests"):
            return 403, b"Please set a user-agent"
        return next(
            ((200, page) for end, page in self.pages.items() if path.endswith(end)), (404, b"Not found")
        )

    def _chart(self, symbol, query, empty):
        start = datetime.fromtimestamp(int(query["period1"]), NEW_YORK).date()
        bars = self.bars[symbol].loc[str(start) : str(self.today)]
        self.served.append((symbol, len(bars)))
        meta = {
            "currency": "USD",
            "symbol": symbol,
            "instrumentType": "EQUITY",
            "exchangeTimezoneName": NEW_YORK.key,
            "validRanges": ["1d", "max"],
        }
        result = {"meta": meta, "indicators": {"quote": [{}], "adjclose": [{}]}}
        if len(bars) and not empty:
            columns = {name: [None if np.isnan(v) else v for v in bars[name].tolist()] for name in FIELDS}
            if self.evening:
                meta["regularMarketPrice"] = columns["close"][-1]
                meta["regularMarketTime"] = _stamp(bars.index.date[-1]) + 23_400
                columns["close"][-1] = columns["adj_close"][-1] = None
            result["timestamp"] = [_stamp(day) for day in bars.index.date]
            result["indicators"] = {"adjclose": [{"adjclose": columns.pop("adj_close")}], "quote": [columns]}
            splits = {
                _stamp(day): {"date": _stamp(day), "numerator": ratio, "denominator": 1}
                for day, ratio in self.splits.get(symbol, {}).items()
                if start <= day <= self.today
            }
            dividends = {
                _stamp(day): {"date": _stamp(day), "amount": amount}
                for day, amount in self.dividends.get(symbol, {}).items()
                if start <= day <= self.today
            }
            result["events"] = {"splits": splits, "dividends": dividends}
        return {"chart": {"result": [result], "error": None}}

    def _counts(self, symbol):
        counts = self.shares.get(symbol)
        found = (
            {"timestamp": list(map(_stamp, counts)), "shares_out": list(counts.values())} if counts else {}
        )
        return {"timeseries": {"result": [found], "error": None}}


def _stamp(day: date):
    return int(datetime.combine(day, time(9, 30), NEW_YORK).timestamp())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        reply = self.server.fake.reply(url.path, dict(parse_qsl(url.query)), self.headers["User-Agent"])
        if reply is None:
            return
        status, body = reply
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
