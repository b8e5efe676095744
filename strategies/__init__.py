"""Pure maths: from a view of the market to a selection. No I/O, clock or broker."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)  # a user's own `strategies` folder is importable beside this one
