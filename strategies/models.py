"""The ensemble's three classifiers and their blend."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from strategies.settings import EnsembleSettings

try:
    import lightgbm
except OSError:  # its wheel needs the system's OpenMP library
    lightgbm = None  # type: ignore[assignment]

BLEND = {"logistic": 0.34, "forest": 0.33, "boosting": 0.33}
FOREST_DEPTH, BOOSTING_DEPTH, LEARNING_RATE = 5, 3, 0.05
NO_LIGHTGBM = "LightGBM cannot load without OpenMP (libgomp1 or libomp), so scikit-learn's slower trees ran"


@dataclass(frozen=True)
class Votes:
    by_model: dict[str, np.ndarray]  # each model's probability for each scored row
    importances: np.ndarray  # the forest's, by feature; they sum to 1
    fallback: str | None = None

    @property
    def blend(self) -> np.ndarray:
        return np.sum([share * self.by_model[model] for model, share in BLEND.items()], axis=0)


def vote(train: np.ndarray, labels: np.ndarray, rows: np.ndarray, settings: EnsembleSettings) -> Votes:
    """Fit the three models on `train` and score `rows`."""
    mean, spread = train.mean(axis=0), np.maximum(train.std(axis=0), 1e-12)
    logistic = LogisticRegression(max_iter=1000).fit((train - mean) / spread, labels)
    trees = _lightgbm_trees if lightgbm else _sklearn_trees
    forest, boosting, gains = trees(train, labels, rows, settings)
    return Votes(
        {
            "logistic": logistic.predict_proba((rows - mean) / spread)[:, 1],
            "forest": forest,
            "boosting": boosting,
        },
        gains / (gains.sum() or 1),
        None if lightgbm else NO_LIGHTGBM,
    )


def _lightgbm_trees(
    train: np.ndarray, labels: np.ndarray, rows: np.ndarray, settings: EnsembleSettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # One thread and one histogram layout give the same trees on any number of cores.
    common: dict[str, Any] = {
        "seed": settings.seed,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
        "min_data_in_leaf": 1,
        "min_data_in_bin": 1,
        "max_bin": 127,
    }
    data = lightgbm.Dataset(train, labels, params=common)
    # Squared error on 0/1 labels splits as Gini does, and its leaves are class shares, as in scikit-learn.
    forest_params = {
        "boosting": "rf",
        "objective": "regression",
        "max_depth": FOREST_DEPTH,
        "num_leaves": 2**FOREST_DEPTH,
        "bagging_fraction": 0.632,
        "bagging_freq": 1,
        "feature_fraction_bynode": 0.3,
    }
    boosting_params = {
        "objective": "binary",
        "max_depth": BOOSTING_DEPTH,
        "num_leaves": 2**BOOSTING_DEPTH,
        "learning_rate": LEARNING_RATE,
    }
    forest = lightgbm.train(common | forest_params, data, settings.forest_trees, keep_training_booster=True)
    boosting = lightgbm.train(
        common | boosting_params, data, settings.boosting_rounds, keep_training_booster=True
    )
    return (
        np.clip(np.asarray(forest.predict(rows, num_threads=1)), 0, 1),
        np.asarray(boosting.predict(rows, num_threads=1)),
        forest.feature_importance("gain"),
    )


def _sklearn_trees(
    train: np.ndarray, labels: np.ndarray, rows: np.ndarray, settings: EnsembleSettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

    forest = RandomForestClassifier(settings.forest_trees, max_depth=FOREST_DEPTH, random_state=settings.seed)
    boosting = GradientBoostingClassifier(
        n_estimators=settings.boosting_rounds,
        learning_rate=LEARNING_RATE,
        max_depth=BOOSTING_DEPTH,
        random_state=settings.seed,
    )
    return (
        forest.fit(train, labels).predict_proba(rows)[:, 1],
        boosting.fit(train, labels).predict_proba(rows)[:, 1],
        forest.feature_importances_,
    )
