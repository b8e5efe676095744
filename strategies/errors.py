class StrategyError(Exception):
    """A strategy cannot decide on what it was given, such as too little history."""
