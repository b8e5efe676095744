"""Whether a backtest's edge can be told from luck and from look-ahead."""
