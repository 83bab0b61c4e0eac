"""RCA: whiten the variation inside groups of rows that are known to match."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from ..core.classifier import MetricClassifier
from ..core.constraints import chains
from ..core.linalg import covariance, require_matches, within_groups
from ..core.metrics import LinearMetric, Metric
from ..inputs.labels import distinct_labels, read_target
from ..inputs.warning import warn
from ..kernels.types import Array
from ._whitening import fisher_directions, ridge_for


@dataclass(eq=False, repr=False)
class RCA(MetricClassifier):
    """Relevant component analysis (Bar-Hillel, Hertz, Shental and Weinshall 2005).

    A *chunk* is a group of rows known to share a class, which need not be named. What varies
    inside chunks is irrelevant, so the metric is the inverse of the covariance within them: see
    :eq:`eq-rca-metric`. `fit` takes each class as one chunk, `fit_chunks` takes your own, and
    `fit_pairs` joins matched pairs that share a row into chunks and ignores mismatched ones.

    Parameters
    ----------
    n_components : int, optional
        Keep this many directions: those in which chunks differ most, beside their own spread.
    ridge : float or "auto"
        This fraction of each feature's variance is added to its variance within chunks. "auto" is
        next to nothing with four differences within chunks for each feature, and rises to 0.5 as
        they become fewer.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first. The distances are the same either way.
    n_jobs : int, optional
        Threads. The result does not depend on them.

    Notes
    -----
    A fit takes :math:`O(nd^2 + d^3)` time. The ridge is an addition to the paper. A feature of
    pure noise is not dropped, unless `n_components` leaves it out.

    Examples
    --------
    >>> from mmlbook import RCA
    >>> X = [[0, 0], [0, 9], [1, 3], [1.2, -4], [5, 5]]
    >>> model = RCA(ridge=1e-6).fit_chunks(X, [0, 0, 1, 1, -1])  # Trust these two chunks fully.
    >>> model.kneighbors(n_neighbors=1, return_distance=False)[:4].ravel()
    array([1, 0, 3, 2])
    """

    _metric_kind = LinearMetric

    n_components: int | None = None
    _: KW_ONLY
    ridge: float | str = "auto"

    def _floats_needed(self, n: int, d: int) -> float:
        return 12.0 * d * d

    def _learn(self, Z: Array, y: Array) -> Metric:
        require_matches(y)
        sizes = np.bincount(y)[self._vote.codes]
        if self.classes_[0] == -1 and len(sizes) > 3:
            size, *other_sizes = sizes
            if size > 2 * max(other_sizes):
                warn("RCA.fit takes -1 as a class. If it marks rows in no chunk, call fit_chunks.")
        return self._learn_chunks(Z, y)

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        chunks = chains(pairs[same], len(Z))
        return self._learn_chunks(Z, np.where(np.bincount(chunks)[chunks] > 1, chunks, -1))

    def _learn_chunks(self, Z: Array, chunks: Array) -> Metric:
        _, d = Z.shape
        in_chunk = chunks >= 0
        members = Z[in_chunk]
        _, chunks = np.unique(chunks[in_chunk], return_inverse=True)
        ridge = ridge_for(self.ridge, chunks, d)
        within = covariance(within_groups(members, chunks))
        total = covariance(Z)
        overall = total if in_chunk.all() else covariance(members)
        _, directions = fisher_directions(within, overall, total, ridge)
        return self._linear(directions[: self._rank(d)])

    def fit_chunks(self, X: Any, chunks: Any) -> Self:
        """Learn the metric from chunks alone. The model then measures, but does not classify.

        Parameters
        ----------
        X : array-like of shape (n, d)
        chunks : array-like of shape (n,)
            Each row's chunk, as a number or a name, or -1 for a row that is in none. Two chunks
            may belong to one class.
        """
        with self._fitting() as model:
            X = model._read(X)
            names, chunks = distinct_labels(read_target(chunks, len(X), "chunks"))
            unlabelled = np.array([name in (-1, "-1") for name in names.tolist()])[chunks]
            if np.bincount(chunks[~unlabelled]).max(initial=0) < 2:
                raise ValueError("No chunk has two rows, and at least one must.")
            training = model._fit_scaling(X)
            chunks = np.where(unlabelled, -1, chunks)[training.rows]
            model._keep(model._learn_chunks(training.Z, chunks), training)
        return self
