"""The default strategy: three models vote on each stock."""
