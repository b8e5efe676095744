"""Market data from Yahoo, Alpaca and the web, behind a cache."""
