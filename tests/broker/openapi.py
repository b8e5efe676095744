"""Alpaca's OpenAPI specs: checks a value against one, or makes up a value that it allows."""

from functools import cache
from uuid import UUID

import pytest
import yaml
from jsonschema import Draft202012Validator, FormatChecker

from tests.conftest import REFERENCE

SYMBOLS = ("AAPL", "BRK.B", "XOM", "816CVR021")
NUMBERS = ("0", "1", "-3", "0.729270001", "1234567.891", "100")
TIMES = ("2026-09-10T20:00:01Z", "2026-09-11T00:06:32.4257Z", "2026-09-10T09:30:00.123456789-04:00")
# The specs give amounts, times and tickers as plain strings, so only a field's name tells what it holds.
AMOUNTS = ("qty", "price", "amount", "cash", "notional", "value", "qty_available")
BY_NAME = {"open": ("09:30",), "close": ("16:00", "13:00"), "description": ("", "Cash DIV @ 0.5, Pos QTY: 7")}


@cache
def spec(name):
    path = REFERENCE / "alpaca" / f"{name}-openapi.yaml"
    if not path.is_file():
        pytest.skip("needs Alpaca's OpenAPI files")
    return yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def validate(document, content, value):
    schema = content["content"]["application/json"]["schema"] | {"components": document["components"]}
    Draft202012Validator(schema, format_checker=FormatChecker(["uuid", "date"])).validate(value)


def made_up_reply(document, path, pick, needed=()):
    """Optional fields are absent or null at random, unless they are `needed`. Lists repeat their rows."""

    def make(schema, name):
        while "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
            return make(pick.choice(choices), name)
        kinds = schema.get("type", "object")
        kinds = (
            [kind for kind in kinds if kind != "null" or name not in needed]
            if isinstance(kinds, list)
            else [kinds]
        )
        match pick.choice(kinds):
            case "null":
                return None
            case "object":
                return make_object(schema)
            case "array":
                rows = [
                    make(schema["items"], name) for _ in range(0 if name == "legs" else pick.randint(0, 5))
                ]
                return rows + pick.sample(rows, len(rows) // 2)
            case "boolean":
                return pick.random() < 0.5
            case "integer" | "number":
                return pick.choice([0, 1, 2, 0.125, 54.2])
        return pick.choice(schema["enum"]) if "enum" in schema else make_text(name, schema.get("format"))

    def make_object(schema):
        if isinstance(each := schema.get("additionalProperties"), dict):
            return {symbol: make(each, "") for symbol in pick.sample(SYMBOLS, pick.randint(0, 3))}
        row = {}
        for name, inner in schema.get("properties", {}).items():
            if name in schema.get("required", ()) or name in needed or pick.random() < 0.7:
                row[name] = make(inner, name)
            elif pick.random() < 0.5:
                row[name] = None
        return row

    def make_text(name, form):
        if name in BY_NAME:
            return pick.choice(BY_NAME[name])
        if form == "date" or name.endswith("date"):
            return pick.choice(["2026-09-10", "2026-09-11"])
        if form == "date-time" or name.endswith("_at"):
            return pick.choice(TIMES)
        if name.endswith("symbol"):
            return pick.choice(SYMBOLS)
        return pick.choice(NUMBERS) if name.endswith(AMOUNTS) else str(UUID(int=pick.getrandbits(128)))

    return make(
        document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"], ""
    )
