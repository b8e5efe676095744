"""What the bot owns and what that is worth: entries, reconciliation, corporate actions, valuation."""
