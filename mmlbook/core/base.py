"""The base classes: what every learner does around its own algorithm.

A learner sees its training rows centred, scaled if asked, without constant columns, and sorted,
with classes numbered by first appearance. So no learner can depend on units, on row order or on
the spelling of labels. Arrays named `Z` are in this form, and arrays named `X` are the user's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..kernels.blocks import block_rows, run_blocks, threads
from ..kernels.search import smallest
from .inputs import read_features, read_labels, read_rows, read_same, row_keys
from .optimise import lbfgs, warn_if_cut_short
from .parameters import COMMON, COUNT, Rule, require_memory
from .types import Array, Objective


class MetricLearner(BaseEstimator):
    """Input checks, scaling, an all-or-nothing fit, and distances to the training set."""

    standardize: bool
    n_jobs: int | None

    #: Rules for the learner's own arguments, beside `parameters.COMMON`.
    _rules: ClassVar[dict[str, Rule]] = {}

    def _distances(self, Z: Array, others: Array | None) -> Array:
        """Return squared distances to `others`, or to the sorted training rows."""
        raise NotImplementedError

    def _metrics_at(self, Z: Array) -> Array:
        """Return the matrix M in force at each point, in scaled units."""
        raise NotImplementedError

    def _floats_needed(self, n: int, d: int) -> float:
        """Estimate the numbers that a fit holds at once. L-BFGS keeps 40 or so per parameter."""
        return 40.0 * d * d

    def _finish(self) -> None:
        """Do what is left at the end of a fit."""

    def _build_index(self) -> None:
        """Build what is not saved, such as `_index`: after a fit, and after loading."""

    def _nearest(self, Z: Array, k: int) -> tuple[Array, Array]:
        """Return squared distances to the `k` nearest sorted training rows, and those rows."""
        best, found = np.empty((len(Z), k)), np.empty((len(Z), k), np.int64)

        def search(a: int, b: int) -> None:
            best[a:b], found[a:b] = smallest(self._distances(Z[a:b], None), k)

        run_blocks(search, len(Z), block_rows(len(self._rows), 2**21))
        return best, found

    @contextmanager
    def _fitting(self) -> Iterator[Self]:
        """Yield an unfitted twin to fit, and take on its state only if all goes well."""
        rules = COMMON | self._rules
        for name, value in self.get_params(deep=False).items():
            if name in rules:
                rules[name].check(f"{type(self).__name__}'s {name}", value)
        stale = {"_index", "_learned", *getattr(self, "_learned", ())}
        kept = {name: value for name, value in vars(self).items() if name not in stale}
        twin: Any = object.__new__(type(self))
        vars(twin).update(kept)
        with threads(self.n_jobs):
            yield twin
            twin._finish()
            twin._learned = sorted(vars(twin).keys() - kept.keys() - {"_index"})
            twin._build_index()
        self.__dict__ = vars(twin)

    def _adopt(self, X: Array, weights: Array | None = None) -> Array:
        """Fit the scaling on checked features, and keep them as the training set.

        Returns them scaled and sorted; sorted row i is the user's row ``self._rows[i]``.
        """
        X = X.astype(float, copy=False)
        used = X if weights is None else X[weights > 0]
        low, high = used.min(axis=0), used.max(axis=0)
        varies = high - low > 4 * np.spacing(np.maximum(abs(low), abs(high)))
        if not varies.any():
            raise ValueError(
                f"Every feature is constant over the {len(used)} sample(s): there is only one "
                "distinct row, so there is no distance to learn."
            )
        self._columns = np.flatnonzero(varies)
        n, d = len(X), len(self._columns)
        what = f"{type(self).__name__} on {n:,} rows of {d:,} features"
        require_memory(self._floats_needed(n, d), what)
        self._rows = np.argsort(row_keys(X), kind="stable")
        low, span = low[varies], (high - low)[varies]
        Z = X[np.ix_(self._rows, self._columns)]
        unit = (Z - low) / span  # Its squares cannot overflow.
        weights = None if weights is None else weights[self._rows]
        mean = np.average(unit, axis=0, weights=weights)
        self._centre, self._scale = low + span * mean, np.ones(d)
        if self.standardize:
            self._scale = span * np.sqrt(np.average((unit - mean) ** 2, axis=0, weights=weights))
        Z -= self._centre
        Z /= self._scale
        self._points = _within_range(Z)
        return Z

    def _as_given(self, values: Array) -> Array:
        """Put values of the sorted training rows back into the user's order."""
        return values[np.argsort(self._rows)]

    def _scaled(self, X: Any) -> Array:
        """Check new rows against the training set, and scale them as it was."""
        check_is_fitted(self)
        X = read_features(self, X, reset=False)
        return _within_range((X.take(self._columns, axis=1) - self._centre) / self._scale)

    def _in_raw_units(self, maps: Array) -> Array:
        """Turn maps of scaled features into maps of the user's features."""
        raw = np.zeros((*maps.shape[:-1], self.n_features_in_))
        raw[..., self._columns] = maps / self._scale
        return raw

    def _minimise(self, objective: Objective, start: Array, non_negative: bool = False) -> Array:
        """Run L-BFGS with the learner's `max_iter`, `tol` and `verbose`, and record it."""
        name = type(self).__name__
        result, self.loss_history_ = lbfgs(
            objective,
            start,
            max_iter=self.max_iter,
            tol=self.tol,
            non_negative=non_negative,
            progress=name if self.verbose else None,
        )
        self.n_iter_ = max(1, len(self.loss_history_) - 1)
        warn_if_cut_short(name, self.loss_history_, self.max_iter)
        return result

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learned")

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find the nearest training rows of each row of `X`.

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            Unsquared, nearest first. Left out if `return_distance` is false.
        rows : int array of shape (n_queries, n_neighbors)
        """
        Z = self._scaled(X)
        n = len(self._rows)
        if n_neighbors is None:
            n_neighbors = min(getattr(self, "n_neighbors", None) or 3, n)
        COUNT.check("n_neighbors", n_neighbors)
        if n_neighbors > n:
            raise ValueError(f"n_neighbors={n_neighbors} exceeds the {n} training rows.")
        with threads(self.n_jobs):
            D, found = self._nearest(Z, n_neighbors)
        return (np.sqrt(D), self._rows[found]) if return_distance else self._rows[found]

    def pairwise_distances(self, X: Any, Y: Any = None) -> Array:
        """Return the unsquared distances from each row of `X` to each row of `Y`.

        `Y` is the training set by default, and may hold points never seen in `fit`. With
        several metrics the result need not be symmetric, nor obey the triangle inequality.
        """
        Z, others = self._scaled(X), None if Y is None else self._scaled(Y)
        width = len(self._rows if others is None else others)
        what = f"A {len(Z):,} by {width:,} matrix of distances"
        require_memory(2.0 * len(Z) * width, what, "Use kneighbors, pass X in parts")
        with threads(self.n_jobs):
            D = self._distances(Z, others)
        np.sqrt(np.maximum(D, 0, out=D), out=D)
        return D[:, np.argsort(self._rows)] if others is None else D

    def local_metrics(self, X: Any) -> Array:
        """Return the matrix M in force at each row of `X`, in the units of the raw features.

        The result has shape (n, d, d). A short step v at x has squared length ``v @ M @ v``.
        """
        Z, d = self._scaled(X), self.n_features_in_
        require_memory(3.0 * len(Z) * d * d, f"{len(Z):,} metrics of {d:,} features", "Pass fewer")
        with threads(self.n_jobs):
            return self._in_raw_units(self._in_raw_units(self._metrics_at(Z)).swapaxes(1, 2))


def _within_range(Z: Array) -> Array:
    if max(Z.max(), -Z.min()) > 1e60:
        raise ValueError("Some features are too large to measure: check their units and scale.")
    return Z


class MetricClassifier(ClassifierMixin, MetricLearner):
    """A metric learner that predicts by a vote of the `n_neighbors` nearest training rows."""

    def _fit(self, Z: Array, y: Array) -> None:
        """Learn from scaled, sorted rows and classes numbered from 0."""
        raise NotImplementedError

    def _adopt_labelled(self, X: Any, y: Any, weights: Array | None = None) -> tuple[Array, Array]:
        """Check and keep a labelled training set; return it as `_fit` takes it."""
        X = read_features(self, X, reset=True)
        self.classes_, codes = read_labels(y, len(X))
        Z = self._adopt(X, weights)
        codes = codes[self._rows]
        self._class_codes = np.argsort(np.argsort(np.unique(codes, return_index=True)[1]))
        self._labels = self._class_codes[codes]  # classes_[c] is numbered _class_codes[c].
        return Z, self._labels

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metric from features `X` of shape (n, d) and class labels `y`.

        If the call fails or is interrupted, an earlier fit stays as it was.
        """
        with self._fitting() as model:
            model._fit(*model._adopt_labelled(X, y))
        return self

    def _probabilities(self, Z: Array) -> Array:
        """Return class probabilities, with columns as `_fit` numbered the classes."""
        COUNT.check("n_neighbors", self.n_neighbors)
        found = self._nearest(Z, min(self.n_neighbors, len(self._rows)))[1]
        return vote(self._labels[found], len(self.classes_))

    def _labelled(self, X: Any) -> Array:
        Z = self._scaled(X)
        if not hasattr(self, "classes_"):
            raise ValueError(
                "This model was fitted without class labels, so it has no classes to predict. "
                "Use pairwise_distances or kneighbors, or call fit(X, y)."
            )
        return Z

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class, in the order of `classes_`."""
        Z = self._labelled(X)
        with threads(self.n_jobs):
            return self._probabilities(Z)[:, self._class_codes]

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row. The nearest neighbour settles a tied vote."""
        return self._classify(self._labelled(X))

    def _classify(self, Z: Array) -> Array:
        step = max(1, 2**23 // len(self.classes_))
        with threads(self.n_jobs):
            codes = [self._probabilities(Z[i : i + step]).argmax(1) for i in range(0, len(Z), step)]
        return self.classes_[np.argsort(self._class_codes)[np.concatenate(codes)]]


def tally(labels: Array, n_classes: int, weights: Array | None = None) -> Array:
    """Add up, row by row, the weights of the neighbours in each class."""
    cells = labels + n_classes * np.arange(len(labels))[:, None]
    flat = None if weights is None else weights.ravel()
    return np.bincount(cells.ravel(), flat, len(labels) * n_classes).reshape(-1, n_classes)


def vote(labels: Array, n_classes: int) -> Array:
    """Return class shares among neighbours listed nearest first.

    Of tied classes, the one with the nearest member gains 1e-12, so that the largest share is
    always the prediction.
    """
    shares, rows = tally(labels, n_classes) / labels.shape[1], np.arange(len(labels))
    support = np.take_along_axis(shares, labels, axis=1)
    winner = labels[rows, support.argmax(axis=1)]
    tied = (shares == shares[rows, winner, None]).sum(axis=1) > 1
    shares[rows[tied], winner[tied]] += 1e-12
    return shares / shares.sum(axis=1, keepdims=True)


class LearnsFromPairs(MetricLearner):
    """A learner that needs no classes, only pairs marked as matched or mismatched."""

    def _fit_pairs(self, Z: Array, pairs: Array, same: Array) -> None:
        """Learn from pairs of sorted rows: of both kinds, and none with two equal points."""
        raise NotImplementedError

    def fit_pairs(self, X: Any, pairs: Any, same: Any) -> Self:
        """Learn the metric from pairs alone. The model then measures, but does not classify.

        Parameters
        ----------
        X : array-like of shape (n, d)
        pairs : int array-like of shape (m, 2)
            Row numbers. A pair whose two points are equal is skipped.
        same : array-like of shape (m,)
            Whether each pair is matched: booleans, 0/1 or -1/+1.
        """
        with self._fitting() as model:
            X = read_features(model, X, reset=True)
            pairs = read_rows(pairs, len(X), 2, "pairs")
            same = read_same(same, len(pairs))
            Z = model._adopt(X)
            pairs = np.sort(np.argsort(model._rows)[pairs], axis=1)
            state = np.concatenate([[0], np.cumsum((Z[1:] != Z[:-1]).any(axis=1))])
            keep = np.lexsort((same, pairs[:, 1], pairs[:, 0]))
            keep = keep[state[pairs[keep, 0]] != state[pairs[keep, 1]]]
            if same[keep].all() or not same[keep].any():
                raise ValueError("Both matched and mismatched pairs of unequal points are needed.")
            model._fit_pairs(Z, pairs[keep], same[keep])
        return self
