"""The ensemble's three classifiers and their blend."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from strategies.ensemble.settings import EnsembleSettings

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
    logistic_weights: np.ndarray  # by feature: the log-odds that one deviation more of it adds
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
        logistic.coef_[0],
        None if lightgbm else NO_LIGHTGBM,
    )


def _lightgbm_trees(
    train: np.ndarray, labels: np.ndarray, rows: np.ndarray, settings: EnsembleSettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    common: dict[str, Any] = {
        # Squared error on 0/1 labels picks the splits that scikit-learn does: Gini's in the forest, and the
        # residuals' in boosting, where a step then moves a probability as far as log loss would.
        "objective": "regression",
        "seed": settings.seed,
        # One thread and one histogram layout give the same trees on any number of cores.
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
        "min_data_in_leaf": 1,
        "min_data_in_bin": 1,
    }

    def fit(rounds: int, depth: int, **own: Any) -> Any:
        params = common | own | {"max_depth": depth, "num_leaves": 2**depth}
        data = lightgbm.Dataset(train, labels, params=params)
        return lightgbm.train(params, data, rounds, keep_training_booster=True)

    forest = fit(
        settings.forest_trees,
        FOREST_DEPTH,
        boosting="rf",
        bagging_fraction=0.632,
        bagging_freq=1,
        feature_fraction_bynode=0.3,
        max_bin=127,
    )
    # A forest averages coarse thresholds away; boosting builds on each one, so it needs them almost exact.
    boosting = fit(settings.boosting_rounds, BOOSTING_DEPTH, learning_rate=LEARNING_RATE, max_bin=1023)
    return (
        np.clip(forest.predict(rows, num_threads=1), 0, 1),
        np.clip(boosting.predict(rows, num_threads=1), 0, 1),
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
