"""Choosing an estimator's setting on its training rows, with groups of rows kept together."""

import time
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, ParameterGrid, StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mmlbook.evaluation.experiment import Row
from mmlbook.evaluation.splits import random_split

Grid = Mapping[str, Iterable[Any]] | list[Mapping[str, Iterable[Any]]]

_TUNING_ROWS = 1000


def tune_and_fit(
    estimator: BaseEstimator,
    grid: Grid | None,
    X: np.ndarray,
    y: np.ndarray,
    seed: int,
    scoring: Any = "accuracy",
    groups: np.ndarray | None = None,
) -> tuple[Any, Row]:
    """Return the model fitted to a training part, with the setting chosen and the CPU times."""
    start = time.process_time()
    settings = ParameterGrid(grid or {})
    candidates = [_seeded(clone(clone(estimator).set_params(**one)), seed) for one in settings]
    # As a pipeline's step, an estimator can be given the groups, which a search would keep.
    pipelines = [Pipeline([("model", model)]) for model in candidates]
    fit_params = {}
    if groups is not None:
        fit_params = {name: groups for one in pipelines for name in _use_groups(one)}
    best = 0
    with config_context(enable_metadata_routing=False):
        if len(settings) > 1:
            split = _hold_out(len(y), seed, groups)
            search = GridSearchCV(
                pipelines[0],
                {"model": candidates},
                scoring=lambda pipeline, X, y: get_scorer(scoring)(pipeline[0], X, y),
                cv=[split],
                refit=False,
                error_score="raise",
            )
            best = search.fit(X, y, **fit_params).best_index_
        tuned = time.process_time()
        model = pipelines[best].fit(X, y, **fit_params)[0]
    fitted = time.process_time()
    chosen = " ".join(f"{name}={value}" for name, value in settings[best].items())
    return model, {
        "chosen": chosen or None,
        "tuning_seconds": round(tuned - start, 4),
        "fit_seconds": round(fitted - tuned, 4),
    }


def _seeded(model: Any, seed: int) -> Any:
    """Give `seed` to each part of `model` that takes one and has none."""
    unset = [name for name, value in model.get_params().items() if value is None]
    return model.set_params(**{name: seed for name in unset if name.endswith("random_state")})


def group_folds(n_folds: int | Integral, classifier: bool) -> Any:
    """Return the splitter that stands for a number of folds when rows come in groups."""
    return (StratifiedGroupKFold if classifier else GroupKFold)(n_folds)


def _hold_out(n: int, seed: int, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to fit and the rows to score: 70% and 30% of a sample, or of its groups."""
    rows = np.random.RandomState(seed).permutation(n)[:_TUNING_ROWS]
    n_sampled = len(rows)
    if groups is None:
        held, kept = np.split(rows, [round(0.3 * n_sampled)])
        return kept, held
    groups = groups[rows]
    if len(np.unique(groups)) < 2:
        raise ValueError("A training part has one group only, so none can be held out for tuning.")
    kept, held = random_split(n_sampled, seed, groups)
    return rows[kept], rows[held]


def _use_groups(model: Any) -> list[str]:
    """Make the searches in `model` split by groups; return the arguments of `fit` to pass them."""
    if isinstance(model, Pipeline):
        return [f"{name}__{param}" for name, step in model.steps for param in _use_groups(step)]
    if hasattr(model, "param_grid") or hasattr(model, "param_distributions"):
        if isinstance(model.cv, int | None):
            model.set_params(cv=group_folds(model.cv or 5, is_classifier(model)))
        return ["groups"]
    return ["groups"] if has_fit_parameter(model, "groups") else []
