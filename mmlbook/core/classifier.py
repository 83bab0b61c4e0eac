"""Learners that fit classes, pairs or comparisons, and predict by a vote of neighbours."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from ..inputs.judgements import read_rows, read_same, refuse_judgements
from ..inputs.labels import distinct_labels, read_labels, read_target, read_weights
from ..inputs.parameters import COUNT
from ..inputs.scaling import Training
from ..kernels.blocks import threads
from ..kernels.types import Array
from .constraints import sorted_comparisons, sorted_pairs
from .learner import MetricLearner
from .measuring import nearest
from .metrics import Metric
from .optional import only_if
from .vote import Vote


def accuracy(y: Any, predicted: Array, sample_weight: Any) -> float:
    """Return the share of right predictions, for labels of any type."""
    y = read_target(y, len(predicted))
    unknown_to_sklearn = y.dtype.kind in "OMmS" and not isinstance(y[0], str)
    if unknown_to_sklearn:
        _, codes = distinct_labels(np.append(y, predicted))
        y, predicted = codes.reshape(2, -1)
    return float(accuracy_score(y, predicted, sample_weight=sample_weight))


@only_if(lambda cls: hasattr(cls, "_learn_pairs"), "fit_pairs")
@only_if(lambda cls: hasattr(cls, "_learn_comparisons"), "fit_triplets")
@only_if(
    lambda cls: hasattr(cls, "_learn_comparisons") and cls._takes_quadruplets, "fit_quadruplets"
)
@dataclass(eq=False, repr=False, kw_only=True)
class MetricClassifier(ClassifierMixin, MetricLearner):
    """A metric learner that predicts by a vote of the `n_neighbors` nearest training rows.

    A subclass gives `_learn`. To have `fit_pairs` it also gives ``_learn_pairs(Z, pairs, same)``,
    which gets pairs of sorted rows, of both kinds and none with two equal points. To have
    `fit_triplets` and `fit_quadruplets` it gives ``_learn_comparisons(Z, quadruplets)``, which
    gets sorted rows (a, b, c, d), where a and b are nearer than c and d.
    """

    n_neighbors: int = 3
    standardize: bool = True
    n_jobs: int | None = None

    #: Whether `_learn_comparisons` can compare two pairs that share no row.
    _takes_quadruplets: ClassVar[bool] = True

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
            pairs = read_rows(pairs, X.shape[0], 2, "pairs")
            same = read_same(same, len(pairs))
            training = model._fit_scaling(X)
            pairs, same = sorted_pairs(training, pairs, same)
            model._keep(model._learn_pairs(training.Z, pairs, same), training)
        return self

    def _fit_judged_rows(self, X: Any, rows: Any, name: str, weights: Any = None) -> Self:
        with self._fitting() as model:
            X = model._read(X)
            rows = read_rows(rows, X.shape[0], 3 if name == "triplets" else 4, name)
            training = model._fit_scaling(X)
            quadruplets, kept = sorted_comparisons(X, training, rows)
            options = {}
            if weights is not None:
                options["weights"] = read_weights(weights, len(rows))[kept]
            model._keep(model._learn_comparisons(training.Z, quadruplets, **options), training)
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
        return self._fit_judged_rows(X, triplets, "triplets")

    def fit_quadruplets(self, X: Any, quadruplets: Any) -> Self:
        """Learn the metric from quadruplets alone. The model then measures, but does not classify.

        Parameters
        ----------
        X : array-like of shape (n, d)
        quadruplets : int array-like of shape (m, 4)
            Row numbers (a, b, c, d), where a and b are nearer to each other than c and d. One
            whose c equals its d can never be met, and is skipped.
        """
        return self._fit_judged_rows(X, quadruplets, "quadruplets")

    def _fit_labelled(self, X: Any, y: Any) -> tuple[Training, Array]:
        """Fit the scaling and the vote; return the training rows, and their classes' numbers."""
        refuse_judgements(self, X, y)
        X = self._read(X)
        self.classes_, classes = read_labels(y, X.shape[0])
        training = self._fit_scaling(X)
        self._vote = Vote.among(classes[training.rows], len(self.classes_))
        return training, self._vote.labels

    def _label_gallery(self, y: Any) -> None:
        self.classes_, classes = read_labels(y, len(self._gallery.rows))
        self._vote = Vote.among(classes[self._gallery.rows], len(self.classes_))

    def _probabilities(self, Z: Array) -> Array:
        """Return class probabilities, with columns as `_vote` numbers the classes."""
        COUNT.check("n_neighbors", self.n_neighbors)
        k = min(self.n_neighbors, len(self._gallery.rows))
        _, neighbours = nearest(self._metric, self._gallery, self._metric.place(Z), k)
        return self._vote.shares(neighbours)

    def _to_classify(self, X: Any) -> Array:
        """Scale new rows, once it is certain that there are classes to give them."""
        Z = self._scaled(X)
        if not hasattr(self, "classes_"):
            raise ValueError(
                "This model was fitted without class labels, so it has no classes to predict. "
                "Use pairwise_distances or kneighbors, or call with_gallery(X, y)."
            )
        return Z

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class, in the order of `classes_`."""
        Z = self._to_classify(X)
        with threads(self.n_jobs):
            return self._probabilities(Z)[:, self._vote.codes]

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row. The nearest neighbour settles a tied vote."""
        Z = self._to_classify(X)
        step = max(1, 2**23 // len(self.classes_))
        blocks = (Z[start : start + step] for start in range(0, Z.shape[0], step))
        with threads(self.n_jobs):
            codes = np.concatenate([self._probabilities(block).argmax(axis=1) for block in blocks])
        return self.classes_[np.argsort(self._vote.codes)[codes]]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict` on `X`, given the true labels `y`."""
        return accuracy(y, self.predict(X), sample_weight)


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
