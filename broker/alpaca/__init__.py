"""Alpaca's paper account: `adapter` is the Broker, over `api` (errors, retries) and `transport` (HTTP)."""

from broker.alpaca.adapter import AlpacaBroker

__all__ = ["AlpacaBroker"]
