"""How numbers read in the terminal, notices and pages."""

from decimal import Decimal

MISSING = "-"


def money(amount: float | Decimal | None) -> str:
    return MISSING if amount is None else f"{'-' if amount <= -0.005 else ''}${abs(amount):,.2f}"


def percent(ratio: float | None, *, signed: bool = False) -> str:
    return MISSING if ratio is None else format(ratio, "+z.1%" if signed else "z.1%")


def shares(quantity: float | Decimal | None) -> str:
    return MISSING if quantity is None else f"{quantity:,.4f}".rstrip("0").rstrip(".")


def number(value: float | None, digits: int = 2) -> str:
    return MISSING if value is None else f"{value:z.{digits}f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
