"""NCA with a hidden layer, for classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ..core.classifier import MetricClassifier
from ..core.gallery import Gallery
from ..core.linalg import require_matches
from ..core.vote import Vote
from ..inputs.parameters import require_memory
from ..inputs.parts import cached
from ..inputs.reading import read_labels, read_target, refuse_judgements
from ..kernels.types import Array
from .base import DeepLearner
from .objectives import log_score


@dataclass(eq=False, repr=False)
class DeepNCA(DeepLearner, MetricClassifier):
    r"""Neighbourhood components analysis with a hidden layer, trained by mini-batches.

    A row is embedded by :eq:`eq-deep-map`, and takes the class of training row j with a
    probability proportional to :math:`\exp(-\|e - e_j\|)`. The map is linear on each of many
    regions, so that `local_metrics` varies from place to place, and yet the distance is
    symmetric and has a `transform`. See :doc:`/book/deep_nca`.

    The fit tunes itself on held-out rows. They choose between a linear map, a network, and a
    network that drops columns; when to stop; the kernel's width; and how far to shrink toward
    the classes' overall shares. If the features say nothing, those shares are the forecast.

    It follows Salakhutdinov and Hinton (2007) and, for the unsquared distance and the sampled
    candidates, Ye et al. (2025). The linear part and the self-tuning are ours.

    Parameters
    ----------
    n_components : int, default=16
        The width of the embedding. It may exceed the number of features.
    n_hidden : int, default=128
        Hidden units. With 0, only the linear map is trained.
    max_iter : int, default=3200
        The most batches for any one map. Held-out rows usually stop it sooner.
    standardize : bool, default=True
        Scale each feature to unit variance. If false, all are scaled by one factor.
    random_state : int, RandomState or None, default=0
        Seeds the starting weights, the folds and the batches.
    n_jobs : int, optional
        Threads for validation and prediction. The result does not depend on them.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    kind_ : {"linear", "hidden", "sparse"}
        The map that won.
    validation_skill_ : float
        The share of the overall distribution's held-out loss that the map removes. The same
        rows made the choices, so it is a little optimistic.
    prior_weight_ : float
        How many observations the overall distribution counts for in a forecast. It is infinite
        if the map did not clearly beat that distribution.
    loss_history_ : ndarray
        The loss of each batch, up to the step that was kept.
    n_iter_ : int
        The steps of the longest run.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from mmlbook import DeepNCA
    >>> X, y = make_circles(150, noise=0.05, factor=0.5, random_state=0)
    >>> model = DeepNCA().fit(X[:100], y[:100])
    >>> model.score(X[100:], y[100:]), model.local_metrics(X[:3]).shape
    (1.0, (3, 2, 2))
    """

    _saved = DeepLearner._saved | MetricClassifier._saved
    _of_gallery = (*MetricClassifier._of_gallery, "_seen")
    _score = log_score

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn the map. If the call fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like of shape (n, d)
            A large array, float32 or memory-mapped too, is read a batch at a time.
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            How many observations each row stands for.
        groups : array-like of shape (n,), optional
            Rows of one group, such as a day or a patient, never vouch for each other, in the
            loss or in validation. The groups that sort last are the first to be held out. Rows
            that are plainly a time series are grouped for you, with a warning.
        """
        with self._fitting() as model:
            refuse_judgements(model, X, y)
            model._fit(X, y, sample_weight, groups)
        return self

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Add rows to those that forecasts rest on. On an unfitted model, this is `fit`.

        The map is learned again only when the rows have doubled since it last was, and no more
        once they hold four million numbers. New classes may appear at any call; those listed in
        `classes` get a column before they do. Groups of different calls are different groups.
        """
        fitted = hasattr(self, "_metric")
        with self._fitting(afresh=not fitted) as model:
            if classes is not None:
                listed = read_target(classes, name="classes")
                model.classes_ = np.union1d(getattr(model, "classes_", listed), listed)
            (model._add_rows if fitted else model._fit)(X, y, sample_weight, groups)
        return self

    def _read_y(self, y: Any, n: int) -> Array:
        labels = read_target(y, n)
        known = getattr(self, "classes_", labels)
        if isinstance(known[0], str) != isinstance(labels[0], str):
            raise ValueError(f"y holds labels like {labels[0]!r}, and the classes are {known}.")
        return labels

    def _vote_among(self, rows: Array) -> Vote:
        """Bring `classes_` up to date, and number the classes of the user's `rows`."""
        present, places = read_labels(self._seen.y[rows], len(rows))
        self.classes_ = np.union1d(getattr(self, "classes_", present), present)
        return Vote.among(np.searchsorted(self.classes_, present)[places], len(self.classes_))

    def _outcomes(self, rows: Array) -> tuple[Array, Array]:
        labels: Any = self._vote_among(rows).labels
        if self._seen.weights[rows].max() < 2:
            require_matches(labels)
        count = len(self.classes_)
        what = f"DeepNCA on {len(rows):,} rows in {count:,} classes"
        require_memory(2.0 * count * max(len(rows), 10_000), what, "Use EmbeddingAdapter")
        return labels, labels

    def _targets(self, y: Array, censored: Array, weights: Array) -> Callable[[Array], Array]:
        classes = np.arange(y.max() + 1)
        return lambda rows: (y[rows, None] == classes).astype(np.float32)

    def _set_gallery(self, gallery: Gallery) -> None:
        self._gallery, self._vote = gallery, self._vote_among(gallery.rows)

    def _probabilities(self, Z: Array) -> Array:
        gallery = self._gallery

        def class_shares() -> csr_array:
            states, weights = gallery.point_of_row, self._seen.weights[gallery.rows]
            shares = weights / np.bincount(states, weights)[states]
            shape = len(self.classes_), len(gallery.points)
            return csr_array((shares, (self._vote.labels, states)), shape)

        shares = cached(gallery, "shares", class_shares)
        return self._forecast(Z, lambda P, sizes: (shares @ P.T).T)
