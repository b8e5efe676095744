"""Pure maths: from a view of the market to a selection. No I/O, clock or broker."""
