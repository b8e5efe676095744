"""What is kept on disk: the ledger and market data."""
