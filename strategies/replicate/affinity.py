"""Affinity propagation: scikit-learn's messages and stopping rule, in one compiled pass per round."""

import numpy as np

from strategies.replicate.tsne import compiled, squared_distances

MAX_ROUNDS, STABLE_ROUNDS = 1000, 15


def find_exemplars(points: np.ndarray, damping: float, seed: int) -> tuple[np.ndarray, bool]:
    """For each point the row of its exemplar, and whether the messages settled.

    If they did not, the last round's exemplars stand, or the most central point if there were none.
    """
    count = len(points)
    similarity = -squared_distances(points)
    np.fill_diagonal(similarity, np.median(similarity))
    # Exact ties make the messages oscillate.
    noise = np.random.default_rng(seed).random((count, count), dtype=np.float32)
    jittered = similarity.astype(np.float32) * (1 + 1e-6 * noise)
    responsibility, availability = np.zeros((2, count, count), np.float32)
    support = np.zeros(count, np.float32)

    chosen, unchanged, settled = np.zeros(count, bool), 0, False
    for _ in range(MAX_ROUNDS):
        _pass_messages(jittered, responsibility, availability, support, np.float32(damping))
        before, chosen = chosen, responsibility.diagonal() + availability.diagonal() > 0
        unchanged = unchanged + 1 if (chosen == before).all() else 1
        if settled := bool(unchanged >= STABLE_ROUNDS and chosen.any()):
            break

    nearest = _assign(similarity, np.flatnonzero(chosen)) if chosen.any() else np.zeros(count, int)
    clusters = [np.flatnonzero(nearest == exemplar) for exemplar in np.unique(nearest)]
    central = [rows[similarity[np.ix_(rows, rows)].sum(axis=0).argmax()] for rows in clusters]
    return _assign(similarity, np.array(central)), settled


def _assign(similarity: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    nearest = exemplars[similarity[:, exemplars].argmax(axis=1)]
    nearest[exemplars] = exemplars
    return nearest


@compiled
def _pass_messages(
    similarity: np.ndarray,
    responsibility: np.ndarray,
    availability: np.ndarray,
    support: np.ndarray,
    damping: np.float32,
) -> None:
    """One round, in place. Diagonals and best candidates are patched after each row, to keep loops plain."""
    count, fresh, zero = len(support), np.float32(1) - damping, np.float32(0)
    for k in range(count):
        support[k] = zero
    for i in range(count):
        best, first, second = 0, np.float32(-1e30), np.float32(-1e30)
        for k in range(count):
            value = availability[i, k] + similarity[i, k]
            if value > second:
                if value > first:
                    best, first, second = k, value, first
                else:
                    second = value
        for k in range(count):
            responsibility[i, k] = damping * responsibility[i, k] + fresh * (similarity[i, k] - first)
        responsibility[i, best] += fresh * (first - second)
        for k in range(count):
            support[k] += responsibility[i, k] if responsibility[i, k] > zero else zero
        support[i] += responsibility[i, i] if responsibility[i, i] < zero else zero
    for i in range(count):
        own = damping * availability[i, i] + fresh * (support[i] - responsibility[i, i])
        for k in range(count):
            others = support[k] - (responsibility[i, k] if responsibility[i, k] > zero else zero)
            availability[i, k] = damping * availability[i, k] + fresh * (others if others < zero else zero)
        availability[i, i] = own
