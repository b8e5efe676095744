"""Compiles hot loops with numba."""

from collections.abc import Callable
from typing import Any

from numba import njit

# fastmath lets sums use vector registers; NumPy's error model spares each division a check for zero.
OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Machine code that releases the GIL, kept on disk if there is anywhere to keep it."""
    try:
        return njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # neither the install folder nor the user's cache is writable
        return njit(**OPTIONS)(function)
