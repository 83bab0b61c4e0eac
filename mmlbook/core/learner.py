"""What every `fit` does around the learner's own algorithm.

It reads the input, fits a `Scaling`, and calls the learner's `_learn` on scaled, sorted rows.
That returns a `Metric`, which makes the training rows into a `Gallery`. A classifier also holds
a `Vote`. These four parts are the fitted model.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from ..inputs import reading
from ..inputs.parameters import COMMON, COUNT, Rule, require_memory
from ..inputs.rows import sort_rows
from ..inputs.scaling import Training, fit_scaling, varying_columns
from ..inputs.warning import warn
from ..kernels.blocks import threads
from ..kernels.types import Array, Objective
from .constraints import sorted_comparisons, sorted_pairs
from .measuring import Measuring
from .metrics import LinearMetric, Metric
from .optimise import lbfgs, warn_if_cut_short
from .vote import Vote


class Model(BaseEstimator):
    """An estimator whose fit is all or nothing, and which `save` can write."""

    #: Rules for the model's own arguments, beside `parameters.COMMON`.
    _rules: ClassVar[dict[str, Rule]] = {}
    #: What is saved beside the public attributes: the name in the file, and the attribute.
    _saved: ClassVar[dict[str, str]] = {"column_names": "_column_names"}

    def _without(self, names: Collection[str]) -> Self:
        """Return a shallow copy that lacks these attributes."""
        twin = object.__new__(type(self))
        twin.__dict__ = {name: value for name, value in vars(self).items() if name not in names}
        return twin

    @contextmanager
    def _fitting(self, afresh: bool = True) -> Iterator[Self]:
        """Yield a twin to fit, and take on its state only if all goes well.

        The twin is unfitted if `afresh`. If not, it shares our parts: replace, never change them.
        """
        rules = COMMON | self._rules
        for name, value in self.get_params(deep=False).items():
            if name in rules:
                rules[name].check(f"{type(self).__name__}'s {name}", value)
        learned = [*self._saved.values(), *(name for name in vars(self) if name.endswith("_"))]
        twin: Any = self._without(learned if afresh else ())
        twin._earlier = self
        with threads(getattr(self, "n_jobs", None)):
            yield twin
        del twin._earlier
        self.__dict__ = vars(twin)


class MetricLearner(Measuring, Model):
    """A model that learns a metric."""

    standardize: bool

    _saved = Model._saved | {"scaling": "_scaling", "metric": "_metric", "gallery": "_gallery"}
    #: The attributes that describe the gallery's rows, and go when those do.
    _of_gallery: ClassVar[tuple[str, ...]] = ("_gallery",)
    #: Whether margins and penalties assume a mean variance of 1, even when not standardising.
    _unit_spread: ClassVar[bool] = False

    @property
    def _keeps_float32(self) -> bool:
        """Whether `_learn` can take a large float32 table as it is."""
        return self._accepts_sparse

    def _floats_needed(self, n: int, d: int) -> float:
        """Estimate the numbers that a fit holds at once. L-BFGS keeps 40 or so per parameter."""
        return 40.0 * self._rank(d) * d

    def _rank(self, d: int) -> int:
        """Return the rows to learn for `d` varying features: `n_components`, or `d`."""
        wanted = getattr(self, "n_components", None)
        if not isinstance(wanted, int | np.integer):
            return d
        if wanted > self.n_features_in_:
            raise ValueError(f"n_components={wanted} exceeds the {self.n_features_in_} features.")
        return min(int(wanted), d)

    def _read(self, X: Any) -> Array:
        """Check the training features, and record their width and names."""
        return reading.read_features(self, X, reset=True, accept_sparse=self._accepts_sparse)

    def _fit_scaling(self, X: Array, weights: Array | None = None) -> Training:
        """Set `_scaling` from checked features; return the rows of positive weight, scaled."""
        names = reading.column_names(self)
        columns = varying_columns(X, weights, names)
        n, d = X.shape[0], len(columns)
        what = f"{type(self).__name__} on {n:,} rows of {d:,} features"
        require_memory(self._floats_needed(n, d), what)
        self._scaling, training = fit_scaling(
            X,
            columns,
            weights,
            names,
            standardize=self.standardize,
            unit_spread=self._unit_spread,
            dtype=X.dtype if self._keeps_float32 and n * d > 2**22 else float,
        )
        return training

    def _linear(self, L: Array) -> LinearMetric:
        """Return the metric of the map `L`. Rows of zeros make it as tall as was asked."""
        wanted = getattr(self, "n_components", None)
        if not isinstance(wanted, int | np.integer):
            wanted = self.n_features_in_ if wanted is None and len(L) == L.shape[1] else len(L)
        if not L.any():
            warn(
                f"{type(self).__name__} learned a zero metric: no direction sets mismatched "
                "pairs farther apart than matched ones, or the penalty is too strong.",
            )
        return LinearMetric(np.pad(L, ((0, max(wanted - len(L), 0)), (0, 0))))

    def _keep(self, metric: Metric, training: Training) -> None:
        """End a fit: keep the metric, and the training rows as its gallery."""
        self._metric = metric
        self._gallery = metric.training_gallery(training.unclipped, training.rows)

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

    def _label_gallery(self, y: Any) -> None:
        """Keep the targets `y` of a new gallery, which are in the user's order."""
        raise ValueError(f"{type(self).__name__} takes a new gallery only without y.")

    def with_gallery(self, X: Any, y: Any = None) -> Self:
        """Return a copy that keeps the learned metric, but searches the rows of `X`.

        They take the place of the training rows in every method. With their targets `y`, which
        may be classes that `fit` never saw, the copy predicts too.
        """
        Z = self._scaled(X)
        rows = sort_rows(Z, steady=True)[0]
        twin = self._without(self._of_gallery)
        with threads(self.n_jobs):
            twin._gallery = self._metric.gallery(Z[rows], rows)
            if y is not None:
                twin._label_gallery(y)
        return twin

    def without_gallery(self) -> Self:
        """Return a copy that holds no training row, to save or to share.

        It still transforms rows and measures between them. A metric that is defined by its
        training rows is refused: that of `LocalSCML`, and several metrics brought by the rows.
        """
        check_is_fitted(self)
        twin = self._without(self._of_gallery)
        twin._metric = self._metric.without_rows()
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse
        return tags


class MetricClassifier(ClassifierMixin, MetricLearner):
    """A metric learner that predicts by a vote of the `n_neighbors` nearest training rows."""

    _saved = MetricLearner._saved | {"vote": "_vote"}
    _of_gallery: ClassVar[tuple[str, ...]] = ("_gallery", "_vote", "classes_")

    def _learn(self, Z: Array, y: Array) -> Metric:
        """Learn from scaled, sorted rows and classes numbered from 0."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the metric from features `X` of shape (n, d) and class labels `y`.

        If the call fails or is interrupted, an earlier fit stays as it was.
        """
        with self._fitting() as model:
            training, labels = model._fit_labelled(X, y)
            model._keep(model._learn(training.Z, labels), training)
        return self

    def _fit_labelled(self, X: Any, y: Any, weights: Any = None) -> tuple[Training, Array]:
        """Fit the scaling and the vote; return the training rows, and their classes' numbers."""
        reading.refuse_judgements(self, X, y)
        X = self._read(X)
        self.classes_, classes = reading.read_labels(y, X.shape[0], weights)
        training = self._fit_scaling(X, weights)
        self._vote = Vote.among(classes[training.rows], len(self.classes_))
        assert self._vote.labels is not None
        return training, self._vote.labels

    def _label_gallery(self, y: Any) -> None:
        self.classes_, classes = reading.read_labels(y, len(self._gallery.rows))
        self._vote = Vote.among(classes[self._gallery.rows], len(self.classes_))

    def _probabilities(self, Z: Array) -> Array:
        """Return class probabilities, with columns as `_vote` numbers the classes."""
        COUNT.check("n_neighbors", self.n_neighbors)
        k = min(self.n_neighbors, len(self._gallery.rows))
        return self._vote.shares(self._nearest(self._metric.place(Z), k)[1])

    def _to_classify(self, X: Any) -> Array:
        """Scale new rows, once it is certain that there are classes to give them."""
        Z = self._scaled(X)
        if not hasattr(self, "classes_"):
            raise ValueError(
                "This model was fitted without class labels, so it has no classes to predict. "
                "Use pairwise_distances or kneighbors, or call with_gallery(X, y)."
            )
        return Z

    def _classify(self, Z: Array) -> Array:
        step = max(1, 2**23 // len(self.classes_))
        blocks = (Z[start : start + step] for start in range(0, Z.shape[0], step))
        with threads(self.n_jobs):
            codes = np.concatenate([self._probabilities(block).argmax(axis=1) for block in blocks])
        return self.classes_[np.argsort(self._vote.codes)[codes]]

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class, in the order of `classes_`."""
        Z = self._to_classify(X)
        with threads(self.n_jobs):
            return self._probabilities(Z)[:, self._vote.codes]

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row. The nearest neighbour settles a tied vote."""
        return self._classify(self._to_classify(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict` on `X`, given the true labels `y`."""
        predicted = self.predict(X)
        y = reading.read_target(y, len(predicted))
        if y.dtype.kind in "OMmS" and not isinstance(y[0], str):  # Unknown to scikit-learn.
            y, predicted = np.unique([y, predicted], return_inverse=True)[1].reshape(2, -1)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))


class Unsupervised(MetricClassifier):
    """A learner that needs labels only in order to predict. Its `_learn` may get None for `y`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take in the rows `X`, of shape (n, d), and for `predict` their class labels `y`."""
        if y is not None:
            return super().fit(X, y)
        with self._fitting() as model:
            training = model._fit_scaling(model._read(X))
            model._keep(model._learn(training.Z, None), training)  # type: ignore[arg-type]
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


class FitsPairs(MetricLearner):
    """A learner that needs no classes, only pairs marked as matched or mismatched."""

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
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
            X = model._read(X)
            pairs = reading.read_rows(pairs, X.shape[0], 2, "pairs")
            same = reading.read_same(same, len(pairs))
            training = model._fit_scaling(X)
            pairs, same = sorted_pairs(training, pairs, same)
            model._keep(model._learn_pairs(training.Z, pairs, same), training)
        return self


class FitsTriplets(MetricLearner):
    """A learner that needs no classes, only judgements of which of two rows is nearer a third."""

    def _learn_comparisons(self, Z: Array, quadruplets: Array) -> Metric:
        """Learn from sorted rows (a, b, c, d), where a and b are nearer than c and d."""
        raise NotImplementedError

    def _fit_comparisons(self, X: Any, rows: Any, width: int, name: str) -> Self:
        with self._fitting() as model:
            X = model._read(X)
            rows = reading.read_rows(rows, X.shape[0], width, name)
            training = model._fit_scaling(X)
            quadruplets = sorted_comparisons(training, rows)[0]
            model._keep(model._learn_comparisons(training.Z, quadruplets), training)
        return self

    def fit_triplets(self, X: Any, triplets: Any) -> Self:
        """Learn the metric from triplets alone. The model then measures, but does not classify.

        Parameters
        ----------
        X : array-like of shape (n, d)
        triplets : int array-like of shape (m, 3)
            Row numbers (anchor, nearer, farther). One whose farther point equals its anchor
            can never be met, and is skipped.
        """
        return self._fit_comparisons(X, triplets, 3, "triplets")


class FitsQuadruplets(FitsTriplets):
    """A learner that can also compare two pairs that share no row."""

    def fit_quadruplets(self, X: Any, quadruplets: Any) -> Self:
        """Learn the metric from quadruplets alone. The model then measures, but does not classify.

        Parameters
        ----------
        X : array-like of shape (n, d)
        quadruplets : int array-like of shape (m, 4)
            Row numbers (a, b, c, d), where a and b are nearer to each other than c and d. One
            whose c equals its d can never be met, and is skipped.
        """
        return self._fit_comparisons(X, quadruplets, 4, "quadruplets")
