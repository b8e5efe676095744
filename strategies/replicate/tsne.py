"""t-SNE in two dimensions, with scikit-learn's affinities and schedule but an exact gradient.

At a few hundred points, visiting every pair in vector registers is far faster than a Barnes-Hut tree.
Time and memory grow with the square of the points.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

EXAGGERATION = 12.0
PHASES = ((250, EXAGGERATION, 0.5), (750, 1.0, 0.8))  # steps, exaggeration, momentum
BISECTIONS = 24
# fastmath lets sums use vector registers; NumPy's error model spares each division a check for zero.
OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Machine code that releases the GIL, kept on disk if there is anywhere to keep it."""
    try:
        return njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # neither the install folder nor the user's cache is writable
        return njit(**OPTIONS)(function)


def embed(points: np.ndarray, perplexity: float, seed: int) -> np.ndarray:
    """A row of two coordinates per point, from a seeded random start."""
    count = len(points)
    joint = affinities(points, min(perplexity, max((count - 1) / 3, 1))).astype(np.float32)
    place = 1e-4 * np.random.default_rng(seed).standard_normal((2, count), dtype=np.float32)
    rate = max(count / EXAGGERATION / 4, 50.0)
    for steps, exaggeration, momentum in PHASES:
        scratch = np.zeros((4, 2, count), np.float32)
        _descend(joint, place, *scratch, steps, exaggeration, momentum, rate)
    return place.T.astype(float)


def squared_distances(points: np.ndarray) -> np.ndarray:
    norms = (points**2).sum(axis=1)
    return np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0)


def affinities(points: np.ndarray, perplexity: float) -> np.ndarray:
    """Joint probabilities of being neighbours, each point's Gaussian as wide as the perplexity asks."""
    distances = squared_distances(points)
    np.fill_diagonal(distances, np.inf)
    count = min(len(points) - 1, int(3 * perplexity + 1))
    neighbours = np.argpartition(distances, count - 1, axis=1)[:, :count]
    near = np.take_along_axis(distances, neighbours, axis=1)
    near -= near.min(axis=1, keepdims=True)
    near = (near / np.maximum(near.mean(axis=1, keepdims=True), 1e-300)).astype(np.float32)

    log_precision = np.zeros((len(points), 1), np.float32)
    for step in 8 / 2 ** np.arange(BISECTIONS, dtype=np.float32):
        energy = np.minimum(near * np.exp(log_precision), 50)  # smaller densities would be slow subnormals
        density = np.exp(-energy)
        total = density.sum(axis=1, keepdims=True)
        entropy = np.log(total) + (energy * density).sum(axis=1, keepdims=True) / total
        log_precision += np.where(entropy > np.log(perplexity), step, -step)
    conditional = np.zeros_like(distances)
    np.put_along_axis(conditional, neighbours, density / total, axis=1)
    return (conditional + conditional.T) / (2 * len(points))


@compiled
def _descend(
    joint: np.ndarray,
    place: np.ndarray,
    pull: np.ndarray,
    push: np.ndarray,
    velocity: np.ndarray,
    extra_gain: np.ndarray,
    steps: int,
    exaggeration: float,
    momentum: float,
    rate: float,
) -> None:
    """Gradient descent on `place`. The caller allocates the zeroed scratch arrays: that compiles faster."""
    count, one, zero = place.shape[1], np.float32(1), np.float32(0)
    for _ in range(steps):
        total = -float(count)  # the loop counts each point as its own neighbour
        for i in range(count):
            pull_x = pull_y = push_x = push_y = mass = zero
            for j in range(count):
                dx, dy = place[0, i] - place[0, j], place[1, i] - place[1, j]
                kernel = one / (one + dx * dx + dy * dy)
                attraction, repulsion = joint[i, j] * kernel, kernel * kernel
                mass += kernel
                pull_x += attraction * dx
                pull_y += attraction * dy
                push_x += repulsion * dx
                push_y += repulsion * dy
            pull[0, i], pull[1, i], push[0, i], push[1, i] = pull_x, pull_y, push_x, push_y
            total += float(mass)
        for axis in range(2):
            for i in range(count):
                slope = 4 * (exaggeration * pull[axis, i] - push[axis, i] / total)
                gain = 1 + extra_gain[axis, i]
                gain = gain + 0.2 if slope * velocity[axis, i] < 0 else gain * 0.8
                gain = gain if gain > 0.01 else 0.01
                extra_gain[axis, i] = gain - 1
                velocity[axis, i] = momentum * velocity[axis, i] - rate * gain * slope
                place[axis, i] += velocity[axis, i]
