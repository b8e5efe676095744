"""A spring-force layout (Fruchterman and Reingold) of stocks linked to those they correlate with most."""

import numpy as np

LINKS = 4  # per stock
STEPS = 250
GRAVITY = 1.0  # keeps unlinked groups in the picture


def strongest_links(correlations: np.ndarray) -> np.ndarray:
    """Pairs of rows, each once: every stock with those it correlates with most."""
    count = len(correlations)
    ranked = np.argsort(-(correlations - 3 * np.eye(count)), axis=1, kind="stable")[
        :, : min(LINKS, count - 1)
    ]
    pairs = np.column_stack([np.repeat(np.arange(count), ranked.shape[1]), ranked.ravel()])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def spring_layout(correlations: np.ndarray, links: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Places where links, pulling by their correlation, balance the push of every stock on every other."""
    count, (first, second) = len(correlations), links.T
    stiffness = np.zeros((count, count), np.float32)
    stiffness[first, second] = stiffness[second, first] = np.maximum(correlations[first, second], 0.05)
    places = start.astype(np.float32)
    for reach in np.geomspace(count**0.5 / 4, 0.02, STEPS).tolist():
        x, y = places.T
        squared = (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + 1e-3
        push = 1 / squared - stiffness * np.sqrt(squared)
        np.fill_diagonal(push, 0)
        force = (push.sum(axis=1, keepdims=True) - GRAVITY) * places - push @ places
        places += force * reach / np.maximum(np.linalg.norm(force, axis=1, keepdims=True), 1)
    return places.astype(float)
