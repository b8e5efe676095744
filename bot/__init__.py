"""Connects strategies, broker and storage into the product."""
