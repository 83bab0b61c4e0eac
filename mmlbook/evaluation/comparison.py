"""Several classifiers, or several regressors, on the same splits of one data set."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any

import joblib
import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar

from mmlbook.encoder import TableEncoder
from mmlbook.evaluation._digest import digest
from mmlbook.evaluation._tuning import Grid, group_folds, tune_and_fit
from mmlbook.evaluation.experiment import Row, run_experiment
from mmlbook.evaluation.ranks import ranks_in_rows
from mmlbook.evaluation.splits import random_split, take_split
from mmlbook.inputs.cells import read_cells
from mmlbook.inputs.columns import Column
from mmlbook.inputs.labels import distinct_labels, read_labels, read_numbers, read_target


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` returns.

    Printing it gives a table, best method first: the mean score, its standard deviation over the
    splits (``numpy.std``) and the average rank.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from mmlbook import GMML
    >>> from mmlbook.datasets import load_benchmark
    >>> from mmlbook.evaluation import compare
    >>> X, y = load_benchmark("wine")
    >>> result = compare({"guess": DummyClassifier(), "GMML": GMML()}, X, y, n_splits=3)
    >>> result.methods, result.scores.shape
    (('guess', 'GMML'), (3, 2))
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
        width = max(map(len, ["method", *self.methods]))
        size = max(len(self.scoring), 6)
        ranks = ranks_in_rows(self.scores).mean(axis=0)
        table = zip(self.scores.mean(axis=0), self.scores.std(axis=0), ranks, self.methods)
        lines = [f"{'method':{width}}  {self.scoring:>{size}}  deviation   rank"]
        for mean, deviation, rank, name in sorted(table, key=lambda row: -row[0].round(12)):
            lines.append(f"{name:{width}}  {mean:{size}.3f}  {deviation:9.3f}  {rank:5.1f}")
        return "\n".join([*lines, *_listed(self.failures)])


def compare(
    estimators: Mapping[str, BaseEstimator],
    X: ArrayLike,
    y: ArrayLike,
    *,
    grids: Mapping[str, Grid] | None = None,
    n_splits: int = 20,
    cv: Any = None,
    groups: ArrayLike | None = None,
    scoring: str | Callable[..., float] | None = None,
    random_state: int = 0,
    path: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Tune, fit and score any classifiers, or any regressors, on the same splits.

    A table of numbers has its gaps filled in from each split's training part. A frame with text,
    categories or dates goes as it is to the forecasters, and to a pipeline that starts with a
    `TableEncoder` or a ``ColumnTransformer``. Other estimators get it through a `TableEncoder`
    that is fitted to the training part.

    A method with a grid tries its settings on one 70/30 hold-out of at most 1,000 training rows,
    takes the best (the first, if they tie), and is then fitted to the whole training part. For a
    more thorough search, pass a ``GridSearchCV`` as the estimator.

    Parameters
    ----------
    estimators : dict
        A scikit-learn estimator for each name. They are left unfitted.
    X : DataFrame or array-like of shape (n, d)
    y : array-like of shape (n,)
        Class labels, or numbers if every estimator is a regressor.
    grids : dict, optional
        For some of the names, a parameter grid as ``GridSearchCV`` takes it.
    n_splits : int, default=20
        The number of random 70/30 splits; they are those of `repeated_splits`.
    cv : int, splitter or iterable of (train, test), optional
        Replaces the random splits. Use it for rare classes or time series.
    groups : array-like of shape (n,), optional
        The patient, machine or run that each row came from. A group stays on one side of the
        random splits, of a number of folds, and of the hold-out for tuning. The groups are also
        given to a splitter such as ``GroupKFold``, to a ``GridSearchCV``, and to any estimator
        whose ``fit`` takes them.
    scoring : str or callable, optional
        A scikit-learn scorer or its name, for tuning and for testing. Higher is better. By
        default "accuracy", or "r2" for regressors.
    random_state : int, default=0
        Split ``i``, and each estimator in it that has no seed of its own, gets the seed
        ``random_state + i``.
    path : path, optional
        A CSV file that makes the run resumable. A later call computes only the methods and
        splits that are new, changed or failed. A file made from other data is refused.
    n_jobs : int, optional
        Workers of the active joblib backend; -1 means all.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Comparison
        A method that raises ``ValueError`` or ``MemoryError`` is left out, with a warning.
        Times are those of the whole process, so they are too high if workers are threads.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from mmlbook.evaluation import compare
    >>> X = np.arange(20.0).reshape(-1, 1)
    >>> compare({"line": LinearRegression()}, X, X[:, 0] / 3, groups=X[:, 0] // 2, n_splits=2)
    method      r2  deviation   rank
    line     1.000      0.000    1.0
    """
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError("estimators must be a dict with an estimator for each name.")
    grids = grids or {}
    if unknown := [name for name in grids if name not in estimators]:
        raise ValueError(f"There are grids for {unknown}, but no such estimators.")
    check_scalar(n_splits, "n_splits", Integral, min_val=1)
    check_scalar(random_state, "random_state", Integral, min_val=0)
    regression = all(map(is_regressor, estimators.values()))
    scoring = scoring or ("r2" if regression else "accuracy")
    scorer = get_scorer(scoring)
    reader = TableEncoder()
    features = read_cells(reader, X, learn=True).astype(float, copy=False)
    raw = [column.name for column in reader._columns if not _is_numeric(column)]
    n = len(features)
    target = _read_target(y, n, regression)
    group_codes = None
    if groups is not None:
        _, group_codes = distinct_labels(read_target(groups, n, "groups"))
        if not group_codes.any():
            raise ValueError("groups holds one group only, so none can be held out.")
    seeds = range(random_state, random_state + n_splits)
    splits = _splits(features, target, group_codes, cv, seeds, regression)

    setups = {str(name): (clone(model), grids.get(name)) for name, model in estimators.items()}
    seeded = dict(enumerate(splits, random_state))
    is_named = isinstance(scoring, str)
    digests, settings = {}, {}
    if path:  # A stored row is reused only if all that it was made from is the same.
        digests = {name: (digest(each), group_codes) for name, each in setups.items()}
        data = joblib.hash((features, target.tolist(), *raw))
        settings = {"data": data, "scoring": scoring if is_named else digest(scoring)}
    tasks = []
    for (seed, split), name in product(seeded.items(), setups):
        setup = joblib.hash((digests[name], split))[:12] if path else None
        tasks.append({"method": name, "seed": seed, "setup": setup})
    rows = run_experiment(
        partial(_trial, setups, X if raw else features, target, group_codes, seeded, scorer),
        tasks,
        path,
        settings=settings,
        retry=lambda row: row["error"],
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return _summarise(rows, scoring if is_named else "score")


def _is_numeric(column: Column) -> bool:
    """Say whether a column holds numbers or booleans, which any estimator takes."""
    is_boolean = column.kind == "category" and {*column.levels} <= {False, True}
    return is_boolean or column.kind in ("number", "empty")


def _read_target(y: Any, n: int, regression: bool) -> np.ndarray:
    """Return `y` in a form that scikit-learn's estimators take."""
    if regression:
        return read_numbers(y, n, "y, since the estimators are regressors,")
    classes, codes = read_labels(y, n)
    return classes[codes] if classes.dtype.kind in "biuf" or isinstance(classes[0], str) else codes


def _splits(
    X: np.ndarray, y: np.ndarray, groups: np.ndarray | None, cv: Any, seeds: range, regression: bool
) -> list[Any]:
    """Return the training rows and the test rows of each split."""
    if cv is None:
        return [random_split(len(y), seed, groups) for seed in seeds]
    if isinstance(cv, Integral) and groups is not None:
        cv = group_folds(cv, classifier=not regression)
    splits = list(check_cv(cv, y, classifier=not regression).split(X, y, groups))
    if not splits:
        raise ValueError("cv gave no splits. If it is a generator, it may have been used up.")
    return splits


def _reads_frames(model: Any) -> bool:
    if isinstance(model, Pipeline):
        return _reads_frames(model[0])
    if hasattr(model, "refit"):  # A search.
        return _reads_frames(model.estimator)
    return isinstance(model, ColumnTransformer) or "columns" in getattr(model, "_saved", ())


def _parts(model: Any, X: Any, y: np.ndarray, train: Any, test: Any) -> tuple[Any, ...]:
    """Return ``X_train, X_test, y_train, y_test`` in a form that the model takes."""
    if isinstance(X, np.ndarray):
        return take_split(X, y, train, test)
    frame = nw.from_native(X, eager_only=True)
    rows = np.arange(len(y))
    known, new = (frame[rows[side]].to_native() for side in (train, test))
    y_train, y_test = y[train], y[test]
    if not _reads_frames(model):
        encoder = TableEncoder().set_output(transform="default")
        known = encoder.fit_transform(known, y_train)
        new = encoder.transform(new)
    return known, new, y_train, y_test


def _trial(
    setups: dict[str, tuple[BaseEstimator, Grid | None]],
    X: Any,
    y: np.ndarray,
    groups: np.ndarray | None,
    splits: dict[int, Any],
    scorer: Callable[..., float],
    *,
    method: str,
    seed: int,
    setup: str | None,
) -> Row:
    estimator, grid = setups[method]
    train, test = splits[seed]
    own_groups = None if groups is None else groups[train]
    try:
        X_train, X_test, y_train, y_test = _parts(estimator, X, y, train, test)
        model, row = tune_and_fit(estimator, grid, X_train, y_train, seed, scorer, own_groups)
        score = scorer(model, X_test, y_test)
    except (ValueError, MemoryError) as error:
        return {"error": str(error) or type(error).__name__}
    return {"score": score, **row, "error": "The score is NaN." if np.isnan(score) else None}


def _listed(failures: dict[str, str]) -> list[str]:
    return [f"{name} failed: {message}" for name, message in failures.items()]


def _summarise(rows: list[Row], scoring: Any) -> Comparison:
    failures = {row["method"]: error for row in rows if (error := row["error"])}
    good = [row for row in rows if row["method"] not in failures]
    report = "\n".join(_listed(failures))
    if not good:
        raise ValueError(f"Every method failed.\n{report}")
    if failures:
        warnings.warn(report, FitFailedWarning, stacklevel=3)
    methods = tuple(dict.fromkeys(row["method"] for row in good))
    values = [(row["score"], row["tuning_seconds"] + row["fit_seconds"]) for row in good]
    scores, seconds = np.array(values).T.reshape(2, -1, len(methods))
    return Comparison(methods, scores, seconds, scoring, failures, rows)
