"""Several classifiers on the same splits of one data set."""

import os
import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import check_scalar
from sklearn.utils.multiclass import check_classification_targets

from mmlbook.evaluation.experiment import Row, run_experiment
from mmlbook.evaluation.ranks import _ranks
from mmlbook.evaluation.splits import _checked, _random_rows, _take

Grid = Mapping[str, Iterable[Any]] | list[Mapping[str, Iterable[Any]]]

_TUNING_ROWS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` returns.

    Printing it gives a table, best method first: the mean score, its standard deviation over the
    splits (``numpy.std``) and the average rank.
    """

    #: The methods that ran on every split, in the order given.
    methods: tuple[str, ...]
    #: Their test scores, of shape (n_splits, n_methods).
    scores: np.ndarray
    #: The CPU seconds that tuning and fitting took, of the same shape.
    seconds: np.ndarray
    #: The name of the score.
    scoring: str
    #: The error message of each method that refused the data.
    failures: dict[str, str]
    #: A dict per method and split, with the setting chosen; ready for ``pandas.DataFrame``.
    rows: list[Row]

    def __repr__(self) -> str:
        width = max(len(name) for name in ("method", *self.methods))
        means, ranks = self.scores.mean(axis=0), _ranks(self.scores).mean(axis=0)
        size = max(len(self.scoring), 6)
        lines = [f"{'method':{width}}  {self.scoring:>{size}}  deviation   rank"]
        for j in np.argsort(-means.round(12), kind="stable"):
            lines.append(
                f"{self.methods[j]:{width}}  {means[j]:{size}.3f}"
                f"  {self.scores[:, j].std():9.3f}  {ranks[j]:5.1f}"
            )
        lines += [f"{name} failed: {message}" for name, message in self.failures.items()]
        return "\n".join(lines)


def compare(
    estimators: Mapping[str, BaseEstimator],
    X: ArrayLike,
    y: ArrayLike,
    *,
    grids: Mapping[str, Grid] | None = None,
    n_splits: int = 20,
    cv: Any = None,
    scoring: str = "accuracy",
    random_state: int = 0,
    path: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Tune, fit and score any classifiers on the same splits.

    On each split, missing values are filled in from the training part. A method with a grid
    tries its settings on one 70/30 hold-out of at most 1,000 training rows, takes the best (the
    first, if they tie), and is then fitted to the whole training part. For a more thorough
    search, pass a ``GridSearchCV`` as the estimator.

    Parameters
    ----------
    estimators : dict
        A scikit-learn classifier for each name. They get NumPy arrays, and are left unfitted.
    X : array-like of shape (n, d)
        Numbers, with NaN for missing values.
    y : array-like of shape (n,)
    grids : dict, optional
        For some of the names, a parameter grid as ``GridSearchCV`` takes it.
    n_splits : int, default=20
        The number of random 70/30 splits; they are those of `repeated_splits`.
    cv : splitter or iterable of (train, test), optional
        Replaces the random splits. Use it for rare classes, groups or time series.
    scoring : str, default="accuracy"
        The name of a scikit-learn scorer, for tuning and for testing.
    random_state : int, default=0
        Split ``i``, and each estimator in it that has no seed of its own, gets the seed
        ``random_state + i``.
    path : path, optional
        A CSV file that makes the run resumable. A later call computes only the methods and
        splits that are new or changed. A file made from other data is refused.
    n_jobs : int, optional
        Workers of the active joblib backend; -1 means all.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Comparison
        A method that raises ``ValueError`` or ``MemoryError`` is left out, with a warning.
        Times are those of the whole process, so they are too high if workers are threads.
    """
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError("estimators must be a dict with a classifier for each name.")
    grids = grids or {}
    if unknown := [name for name in grids if name not in estimators]:
        raise ValueError(f"There are grids for {unknown}, but no such estimators.")
    check_scalar(n_splits, "n_splits", Integral, min_val=1)
    check_scalar(random_state, "random_state", Integral, min_val=0)
    get_scorer(scoring)
    X, y = _checked(X, y)
    check_classification_targets(y)
    if len(np.unique(y)) < 2:
        raise ValueError("y holds one class only, so there is nothing to compare.")
    if cv is None:
        splits = [_random_rows(len(y), 0.3, random_state + i) for i in range(n_splits)]
    else:
        splits = list(check_cv(cv, y, classifier=True).split(X, y))

    setups = {str(name): (clone(model), grids.get(name)) for name, model in estimators.items()}
    seeded = dict(enumerate(splits, random_state))
    tasks = [
        {"method": name, "seed": seed, "setup": path and joblib.hash((setup, split))[:12]}
        for seed, split in seeded.items()
        for name, setup in setups.items()
    ]
    rows = run_experiment(
        partial(_trial, setups, X, y, seeded, scoring),
        tasks,
        path,
        settings={"data": path and joblib.hash((X, y.tolist())), "scoring": scoring},
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return _summarise(rows, scoring)


def _trial(
    setups: dict[str, tuple[BaseEstimator, Grid | None]],
    X: np.ndarray,
    y: np.ndarray,
    splits: dict[int, Any],
    scoring: str,
    *,
    method: str,
    seed: int,
    setup: str | None,
) -> Row:
    X_train, X_test, y_train, y_test = _take(X, y, *splits[seed])
    try:
        model, row = _tune_and_fit(*setups[method], X_train, y_train, seed, scoring)
        score = get_scorer(scoring)(model, X_test, y_test)
    except (ValueError, MemoryError) as error:
        return {"error": str(error) or type(error).__name__}
    return {"score": score, **row, "error": f"{scoring} is NaN." if np.isnan(score) else None}


def _tune_and_fit(
    estimator: BaseEstimator,
    grid: Grid | None,
    X: np.ndarray,
    y: np.ndarray,
    seed: int,
    scoring: str = "accuracy",
) -> tuple[Any, Row]:
    """Return the model fitted to a training part, with the setting chosen and the CPU times."""

    def configured(setting: dict[str, Any]) -> Any:
        model = clone(clone(estimator).set_params(**setting))
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        return model.set_params(**dict.fromkeys(unseeded, seed))

    start = time.process_time()
    settings = list(ParameterGrid(grid or {}))
    best = settings[0]
    if len(settings) > 1:
        rows = np.random.RandomState(seed).permutation(len(y))[:_TUNING_ROWS]
        held, kept = np.split(rows, [round(0.3 * len(rows))])
        models = (configured(setting).fit(X[kept], y[kept]) for setting in settings)
        scores = [get_scorer(scoring)(model, X[held], y[held]) for model in models]
        best = settings[np.argmax(np.nan_to_num(scores, nan=-np.inf))]
    tuned = time.process_time()
    model = configured(best).fit(X, y)
    return model, {
        "chosen": " ".join(f"{name}={value}" for name, value in best.items()) or None,
        "tuning_seconds": round(tuned - start, 4),
        "fit_seconds": round(time.process_time() - tuned, 4),
    }


def _summarise(rows: list[Row], scoring: str) -> Comparison:
    failures = {row["method"]: row["error"] for row in rows if row["error"]}
    good = [row for row in rows if row["method"] not in failures]
    report = "\n".join(f"{name} failed: {message}" for name, message in failures.items())
    if not good:
        raise ValueError(f"Every method failed.\n{report}")
    if failures:
        warnings.warn(report, FitFailedWarning, stacklevel=3)
    methods = tuple(dict.fromkeys(row["method"] for row in good))
    values = [(row["score"], row["tuning_seconds"] + row["fit_seconds"]) for row in good]
    scores, seconds = np.array(values).T.reshape(2, -1, len(methods))
    return Comparison(methods, scores, seconds, scoring, failures, rows)
