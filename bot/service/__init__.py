"""The daemon, its health and its notices."""
