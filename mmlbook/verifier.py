"""PairVerifier: a metric and a threshold, which together say whether two rows match."""

from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from .core.classifier import Unsupervised
from .core.fitting import fitting
from .core.pipelines import count_rows, pair_distances, steps_of
from .core.thresholds import best_threshold, fit_on_pairs, seen_distances, unseen_distances
from .inputs.judgements import read_rows, read_same
from .inputs.parameters import FRACTION, POSITIVE, one_of
from .inputs.reading import read_table
from .inputs.rows import distinct_rows
from .kernels.types import Array
from .single.mahalanobis import Mahalanobis

CRITERIA = one_of("accuracy", "f_score", "false_accept_rate", "false_reject_rate")


def _read_pairs(X: Any, pairs: Any) -> tuple[Any, Array]:
    """Return rows and pairs of row numbers, from those or from an array of pairs of points."""
    if pairs is not None:
        return X, read_rows(pairs, count_rows(X), 2, "pairs")
    points = np.asanyarray(X)
    if points.shape[1:-1] != (2,):
        raise ValueError(
            "Give X and pairs of its row numbers, or pairs of points of shape (m, 2, d), such as "
            f"X[pairs]. This is one array of shape {points.shape}."
        )
    _, _, d = points.shape
    rows = read_table(points.reshape(-1, d))
    first, numbers = distinct_rows(rows)
    return rows[first], numbers.reshape(-1, 2)


def _read_labelled_pairs(X: Any, pairs: Any, same: Any) -> tuple[Any, Array, Array, Any]:
    """Return rows, pairs, which pairs match, and the labels as the user spells them."""
    pairs, labels = (None, pairs) if same is None else (pairs, same)
    X, pairs = _read_pairs(X, pairs)
    return X, pairs, read_same(labels, len(pairs)), labels


@dataclass(eq=False, repr=False)
class PairVerifier(ClassifierMixin, BaseEstimator):
    """Decide whether two rows match, by a learned metric and a learned threshold.

    Every method takes pairs in either of two forms: `X` and `pairs` of its row numbers, or in
    place of both the points themselves, ``X[pairs]``, of shape (m, 2, d). The second form has one
    entry per pair, so scikit-learn's `cross_val_score` and `GridSearchCV` can split it.

    Parameters
    ----------
    learner : learner, optional
        One that has `fit_pairs` or needs no labels, alone or at the end of a Pipeline. By default
        `Mahalanobis`, so that only the threshold is learned. For others, see `calibrate`.
    criterion : {"accuracy", "f_score", "false_accept_rate", "false_reject_rate"}
        The first two are maximised. "false_accept_rate" accepts as many matches as it can while
        accepting at most the share `rate` of the mismatches, and "false_reject_rate" the reverse.
    beta : float
        For "f_score": recall counts `beta` times as much as precision.
    rate : float from 0 to 1
        The bound, for the last two criteria.

    Attributes
    ----------
    learner_ : learner
        The fitted copy of `learner`.
    threshold_ : float
        A pair matches if its distance is below this. You may set it.
    classes_ : array of shape (2,)
        The labels of a mismatch and of a match, as `same` spelled them.

    Notes
    -----
    The pairs that a metric was fitted to look easier than new ones. So `fit` also refits it on up
    to five folds, and sets the threshold on pairs of people whom each refit has not seen. A person
    is a chain of matched pairs; if one chain has over a quarter of them, rows are held out instead.
    For a bound to hold closely, `calibrate` on other pairs, with several times ``1 / rate`` of the
    bounded kind. With several metrics, a pair's distance is the mean of its two directions.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import cross_val_score
    >>> from mmlbook import KISSME, PairVerifier
    >>> X, y = load_wine(return_X_y=True)
    >>> pairs = np.random.default_rng(0).integers(len(X), size=(600, 2))
    >>> same = y[pairs[:, 0]] == y[pairs[:, 1]]
    >>> verifier = PairVerifier(KISSME(standardize=True)).fit(X, pairs, same)
    >>> verifier.predict(X, [[0, 1], [0, 177]])
    array([ True, False])
    >>> round(float(cross_val_score(verifier, X[pairs], same).mean()), 1)
    0.9
    """

    _rules = {"criterion": CRITERIA, "beta": POSITIVE, "rate": FRACTION}
    _saved: ClassVar[dict[str, str]] = {}

    learner: Any = None
    _: KW_ONLY
    criterion: str = "accuracy"
    beta: float = 1.0
    rate: float = 0.01

    def fit(self, X: Any, pairs: Any, same: Any = None) -> Self:
        """Learn the metric and the threshold: ``fit(X, pairs, same)`` or ``fit(X[pairs], same)``.

        `same` says whether each pair is matched: booleans, 0/1 or -1/+1.
        """
        with fitting(self) as model:
            X, pairs, matched = model._read_both_kinds(X, pairs, same)
            learner = Mahalanobis() if self.learner is None else self.learner
            *_, last = steps_of(learner)
            if not hasattr(last, "fit_pairs") and not isinstance(last, Unsupervised):
                raise ValueError(
                    f"{type(last).__name__} cannot learn from pairs. Fit it first, then call "
                    "PairVerifier(fitted).calibrate(X, pairs, same)."
                )
            model.learner_ = fit_on_pairs(learner, X, pairs, matched)
            measure = seen_distances if type(learner) is Mahalanobis else unseen_distances
            near, far = measure(model.learner_, X, pairs, matched)
            model._set_threshold(near, far, matched)
        return self

    def calibrate(self, X: Any, pairs: Any, same: Any = None) -> Self:
        """Keep the metric, and choose the threshold again on these pairs.

        Before any `fit`, the metric is that of `learner`, which must then be fitted already.
        """
        with fitting(self, afresh=False) as model:
            if not hasattr(model, "learner_"):
                check_is_fitted(self if self.learner is None else self.learner)
                model.learner_ = deepcopy(self.learner)
            X, pairs, matched = model._read_both_kinds(X, pairs, same)
            near, far = seen_distances(model.learner_, X, pairs, matched)
            model._set_threshold(near, far, matched)
        return self

    def _read_both_kinds(self, X: Any, pairs: Any, same: Any) -> tuple[Any, Array, Array]:
        X, pairs, matched, labels = _read_labelled_pairs(X, pairs, same)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError("Both matched and mismatched pairs are needed to set a threshold.")
        return X, pairs, matched

    def _set_threshold(self, near: Array, far: Array, matched: Array) -> None:
        self.threshold_ = best_threshold(
            near, far, matched.mean(), self.criterion, self.beta, self.rate
        )

    def without_gallery(self) -> Self:
        """Return a copy that decides as this one does, and whose learner holds no training row."""
        check_is_fitted(self)
        twin = deepcopy(self)
        twin.learner = clone(self.learner, safe=False)
        *_, last = steps_of(twin.learner_)  # Changed in place, wherever a pipeline holds it.
        last.__dict__ = vars(last.without_gallery())
        return twin

    def decision_function(self, X: Any, pairs: Any = None) -> Array:
        """Return `threshold_` minus each pair's distance: positive for a match."""
        check_is_fitted(self)
        return self.threshold_ - pair_distances(self.learner_, *_read_pairs(X, pairs))

    def predict(self, X: Any, pairs: Any = None) -> Array:
        """Return whether each pair matches, in the labels of `classes_`."""
        accepted = self.decision_function(X, pairs) > 0
        return self.classes_[accepted.astype(int)]

    def score(self, X: Any, pairs: Any, same: Any = None) -> float:
        """Return the share of pairs that `predict` gets right."""
        X, pairs, matched, _ = _read_labelled_pairs(X, pairs, same)
        return accuracy_score(matched, self.decision_function(X, pairs) > 0)
