"""The ledger: what the bot decided, sent, holds and is worth."""
