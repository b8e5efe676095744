"""SPY tracked with a few members and little trading."""
