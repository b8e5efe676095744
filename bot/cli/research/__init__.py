"""Commands that study a strategy."""
