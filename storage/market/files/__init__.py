"""Market data, universes and weights from the user's files."""
