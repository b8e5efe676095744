"""Market data: prices, members, caps and factors."""
