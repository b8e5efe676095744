"""What goes wrong between the client and Alpaca, and when."""

from dataclasses import dataclass
from random import Random

from tests.fakes.alpaca.messages import Reply, json_reply

HTML = (("Content-Type", "text/html"),)
TOO_MANY = json_reply(429, {"message": "too many requests."})
# A string stands for something done to the connection in place of a reply.
OUTCOMES = {
    "504": json_reply(504, {"code": 50410000, "message": "request timed out"}),
    "500": json_reply(500, {"code": 50010000, "message": "internal server error occurred"}),
    "html502": Reply(502, b"<html><body><h1>502 Bad Gateway</h1></body></html>", HTML),
    "html200": Reply(200, b"<html><body>Down for maintenance</body></html>", HTML),
    "empty200": Reply(200),
    "301": Reply(301, headers=(("Location", "/moved"),)),
    "429": TOO_MANY,
    "reset": "reset",
    "silence": "silence",
}
FAULTS = tuple(OUTCOMES)
QUICK_FAULTS = tuple(kind for kind in FAULTS if kind != "silence")


@dataclass
class Fault:
    kind: str
    method: str | None = None
    path: str = ""
    after: bool = False
    times: int | None = 1
    skip: int = 0
    lands_after: float | None = None

    def __post_init__(self):
        self.outcome = OUTCOMES[self.kind]

    def strikes(self, request):
        if (
            self.times == 0
            or self.method not in (None, request.method)
            or not request.path.startswith(self.path)
        ):
            return False
        if self.skip:
            self.skip -= 1
            return False
        if self.times:
            self.times -= 1
        return True


class Faults:
    def __init__(self):
        self.faults_injected = 0
        self.heal()

    def heal(self):
        self._planned = []
        self._rate = 0

    def fail(self, kind, method=None, path="", **when):
        self._planned = [
            *(fault for fault in self._planned if fault.times != 0),
            Fault(kind, method, path, **when),
        ]

    def fail_randomly(self, rate, seed, kinds=QUICK_FAULTS):
        self._random, self._kinds, self._rate = Random(seed), kinds, rate

    def draw_fault(self, request):
        fault = next((fault for fault in self._planned if fault.strikes(request)), None)
        if not fault and self._rate and self._random.random() < self._rate:
            kind = self._random.choice(self._kinds)
            fault = Fault(kind, after=kind != "429" and self._random.random() < 0.5)
        self.faults_injected += bool(fault)
        return fault
