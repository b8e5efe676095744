"""The simulator, which stands in for a paper account."""
