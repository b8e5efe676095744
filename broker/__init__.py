"""The broker protocol, Alpaca's paper account and its simulator."""
