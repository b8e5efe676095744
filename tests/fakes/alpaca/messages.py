"""Requests, replies, and how values are spelt in them."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple
from uuid import NAMESPACE_OID, uuid5


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    body: dict | None


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = (("Content-Type", "application/json"),)


def json_reply(status, content):
    return Reply(status, json.dumps(content).encode())


class Refusal(Exception):
    def __init__(self, status, code, message, **extra):
        super().__init__(message)
        self.reply = json_reply(status, ({"code": code} if code else {}) | {"message": message} | extra)


def exact(number):
    return Decimal(str(number))


def text(number):
    return None if number is None else f"{exact(number).normalize():f}"


def stamp(moment):
    """With nanoseconds, as Alpaca sends them."""
    return moment and moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


def read_stamp(value):
    moment = datetime.fromisoformat(value)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def dotted(symbol):
    return symbol.replace("-", ".")


def dashed(symbol):
    """Yahoo's spelling on the wire names no asset, so it maps to none."""
    return symbol.replace("-", "?").replace(".", "-")


def uuid_of(*parts):
    return str(uuid5(NAMESPACE_OID, repr(parts)))
