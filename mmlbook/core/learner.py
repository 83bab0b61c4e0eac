"""The base of every learner.

A `fit` reads the input, fits a `Scaling`, and learns a `Metric` from scaled, sorted rows. That
makes the training rows into a `Gallery`. These three parts are the fitted model, and every public
method here asks one of them.
"""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..inputs import reading, streaming
from ..inputs.judgements import read_rows
from ..inputs.parameters import COUNT, REDUCE_FEATURES, Rule, one_of, require_memory
from ..inputs.rows import sort_rows
from ..inputs.scaling import Scaling, Training, fit_scaling, varying_columns
from ..inputs.warning import warn
from ..kernels.blocks import threads
from ..kernels.dense import matmul
from ..kernels.types import Array, Objective
from . import measuring
from .fitting import fitting, without
from .gallery import Gallery
from .linalg import pad_rows
from .metrics import EmbeddedMetric, LinearMetric, LocalMetric, Metric
from .optimise import lbfgs, warn_if_cut_short
from .optional import only_if


def _learns(kind: type[Metric]) -> Callable[[Any], bool]:
    return lambda learner: issubclass(learner._metric_kind, kind)


@only_if(_learns(EmbeddedMetric), "transform", "fit_transform")
@only_if(_learns(EmbeddedMetric), "set_output", "get_feature_names_out")
@only_if(_learns(LinearMetric), "components_", "get_mahalanobis_matrix")
@only_if(_learns(LocalMetric), "local_components_", "assign_metrics")
class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An estimator that learns a metric, whose fit is all or nothing, and that `save` can write."""

    standardize: bool
    n_jobs: int | None
    _scaling: Scaling
    _metric: Any
    _gallery: Gallery

    #: The kind of `_metric`, which decides which of the members named above the learner has.
    _metric_kind: ClassVar[type[Metric]] = Metric
    #: Rules for the learner's own arguments, beside `parameters.COMMON`.
    _rules: ClassVar[dict[str, Rule]] = {}
    #: What is saved beside the public attributes: the name in the file, and the attribute.
    _saved: ClassVar[dict[str, str]] = {
        "column_names": "_column_names",
        "scaling": "_scaling",
        "metric": "_metric",
        "gallery": "_gallery",
    }
    #: The attributes that describe the gallery's rows, and go when those do.
    _of_gallery: ClassVar[tuple[str, ...]] = ("_gallery",)
    #: Whether margins and penalties assume a mean variance of 1, even when not standardising.
    _unit_spread: ClassVar[bool] = False
    #: Whether a fit with `n_components` only multiplies its rows, which may be sparse or float32.
    _multiplies_only: ClassVar[bool] = False
    #: Whether a large table may reach the learner as `ScaledRows`, scaled by a sample.
    _streams: ClassVar[bool] = False
    #: What to do about a fit that is too large.
    _remedy: ClassVar[str] = REDUCE_FEATURES

    def _without(self, names: Collection[str]) -> Self:
        return without(self, names)

    def _fitting(self, afresh: bool = True) -> AbstractContextManager[Self]:
        return fitting(self, afresh)

    @property
    def _accepts_sparse(self) -> bool:
        return self._multiplies_only and self.n_components is not None

    def _floats_needed(self, n: int, d: int) -> float:
        """Estimate the numbers that a fit holds at once. L-BFGS keeps 40 or so per parameter."""
        return 40.0 * self._rank(d) * d

    def _require_memory(self, n: int, d: int) -> None:
        what = f"{type(self).__name__} on {n:,} rows of {d:,} features"
        require_memory(self._floats_needed(n, d), what, self._remedy)

    def _rank(self, d: int) -> int:
        """Return the rows to learn for `d` varying features: `n_components`, or `d`."""
        wanted = getattr(self, "n_components", None)
        if not isinstance(wanted, Integral):
            return d
        if wanted > self.n_features_in_:
            raise ValueError(f"n_components={wanted} exceeds the {self.n_features_in_} features.")
        return min(int(wanted), d)

    def _read(self, X: Any) -> Array:
        """Check the training features, and record their width and names."""
        return reading.read_features(self, X, reset=True, accept_sparse=self._accepts_sparse)

    def _feature_names(self) -> Any:
        return reading.column_names(self)

    def _fit_scaling(self, X: Array, weights: Array | None = None) -> Training:
        """Set `_scaling` from checked features; return the rows of positive weight, scaled."""
        if not self._streams or X.size <= streaming.MOST_CELLS:
            return self._fit_scaling_in_memory(X, weights)
        rows, _ = sort_rows(X, steady=True)
        rows = rows if weights is None else rows[weights[rows] > 0]
        some = streaming.scaling_rows(X, rows)
        self._fit_scaling_in_memory(X[some], None if weights is None else weights[some])
        Z = streaming.ScaledRows(X, rows, self._scaling)
        return Training(Z, Z, rows)

    def _fit_scaling_in_memory(self, X: Array, weights: Array | None) -> Training:
        names = self._feature_names()
        columns = varying_columns(X, weights, names)
        n = X.shape[0]
        d = len(columns)
        self._require_memory(n, d)
        large = n * d > 2**22
        dtype = X.dtype if self._accepts_sparse and large else float
        self._scaling, training = fit_scaling(
            X,
            columns,
            weights,
            names,
            standardize=self.standardize,
            unit_spread=self._unit_spread,
            dtype=dtype,
        )
        return training

    def _linear(self, L: Array) -> LinearMetric:
        """Return the metric of the map `L`. Rows of zeros make it as tall as was asked."""
        wanted = getattr(self, "n_components", None)
        if not isinstance(wanted, Integral):
            height, width = L.shape
            wanted = self.n_features_in_ if wanted is None and height == width else height
        if not L.any():
            warn(
                f"{type(self).__name__} learned a zero metric: no direction sets mismatched "
                "pairs farther apart than matched ones, or the penalty is too strong.",
            )
        return LinearMetric(pad_rows(L, int(wanted)))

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

    def _read_query(self, X: Any) -> Array:
        """Check new rows against the training set; return what `_read` would have."""
        return reading.read_features(self, X, reset=False, accept_sparse=self._accepts_sparse)

    def _scaled(self, X: Any) -> Array:
        """Read new rows, and scale them as the training set was."""
        check_is_fitted(self)
        return self._scaling.apply(self._read_query(X))

    def _searched(self) -> Gallery:
        """Return the gallery, or say that there is none."""
        check_is_fitted(self)
        if not hasattr(self, "_gallery"):
            raise ValueError("This model has no rows to search. Give it some with with_gallery.")
        return self._gallery

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find the nearest training rows of each row of `X`.

        Without `X`, find those of each training row, leaving the row itself out.

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            Unsquared, nearest first. Left out if `return_distance` is false.
        rows : int array of shape (n_queries, n_neighbors)
        """
        own = X is None
        Z = None if own else self._scaled(X)
        gallery = self._searched()
        n = len(gallery.rows) - own
        if n_neighbors is None:
            n_neighbors = min(getattr(self, "n_neighbors", None) or 3, n)
        COUNT.check("n_neighbors", n_neighbors)
        if n_neighbors > n:
            raise ValueError(f"n_neighbors={n_neighbors} exceeds the {n} training rows.")
        with threads(self.n_jobs):
            if own:
                D, found = measuring.nearest_others(self._metric, gallery, n_neighbors)
            else:
                points = self._metric.place(Z)
                D, found = measuring.nearest(self._metric, gallery, points, n_neighbors)
        neighbours = gallery.rows[found]
        return (np.sqrt(D), neighbours) if return_distance else neighbours

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "distance"
    ) -> csr_matrix:
        """Return `kneighbors` as a sparse matrix, with the columns of `pairwise_distances`.

        Each row is stored nearest first, and distances of zero are stored too.
        ``mode="connectivity"`` gives ones instead. With ``metric="precomputed"``, DBSCAN and t-SNE
        take ``kneighbors_graph(X, k)`` of the training rows as it is. UMAP needs it symmetric:
        ``G.maximum(G.T)``, for ``G = kneighbors_graph(n_neighbors=k)`` with k well above its own
        `n_neighbors`. HDBSCAN needs every row linked to every other, so give it `transform`, or
        ``(D + D.T) / 2`` for ``D = pairwise_distances(X)``.
        """
        one_of("distance", "connectivity").check("mode", mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances if mode == "distance" else np.ones(rows.shape)
        known = np.sort(self._gallery.rows)
        n, k = rows.shape
        starts = np.arange(0, rows.size + 1, k)
        cells = values.ravel(), known.searchsorted(rows.ravel()), starts
        return csr_matrix(cells, shape=(n, len(known)))

    def pairwise_distances(self, X: Any, Y: Any = None) -> Array:
        """Return the unsquared distances from each row of `X` to each row of `Y`.

        `Y` is the training set by default, and may hold points never seen in `fit`. If it has
        the same rows as `X`, the diagonal is exactly zero, and with one metric the result is
        exactly symmetric. With several it need not be, nor obey the triangle inequality.
        """
        Z = self._scaled(X)
        with threads(self.n_jobs):
            if Y is None:
                gallery = self._searched()
            else:
                others = self._scaled(Y)
                gallery = self._metric.gallery(others, np.arange(others.shape[0]))
            return measuring.distance_matrix(self._metric, Z, gallery)

    def pair_distances(self, X: Any, pairs: Any) -> Array:
        """Return the unsquared distance from ``X[i]`` to ``X[j]`` for each (i, j) in `pairs`."""
        Z = self._scaled(X)
        pairs = read_rows(pairs, Z.shape[0], 2, "pairs")
        with threads(self.n_jobs):
            return np.sqrt(np.maximum(self._metric.paired(Z, pairs), 0))

    def get_metric(self) -> Callable[..., float]:
        """Return ``distance(u, v, squared=False)``, for ``metric=`` in scikit-learn and SciPy.

        It can be pickled, and a later fit does not change it. It is called once per pair, so
        `transform`, `pairwise_distances` and `kneighbors_graph` are far quicker. Ball trees need
        the triangle inequality: with several metrics, ask for ``algorithm="brute"``.
        """
        check_is_fitted(self)
        return partial(measuring.distance, self._scaling, self._metric)

    def local_metrics(self, X: Any) -> Array:
        """Return the matrix M in force at each row of `X`, in the units of the raw features.

        The result has shape (n, d, d). A short step v at x has squared length ``v @ M @ v``.
        """
        Z = self._scaled(X)
        n = Z.shape[0]
        d = self._scaling.n_features
        require_memory(3.0 * n * d * d, f"{n:,} metrics of {d:,} features", "Pass fewer")
        with threads(self.n_jobs):
            return self._scaling.to_raw(self._scaling.to_raw(self._metric.matrices(Z)).mT)

    @property
    def _n_features_out(self) -> int:
        return self._metric.place(0 * self._scaling.scale[None]).shape[1]

    def transform(self, X: Any) -> Array:
        """Embed `X`, so that Euclidean distance in the result is the learned distance.

        For a learner that has `components_`, this is ``X @ components_.T``.
        """
        check_is_fitted(self)
        with threads(self.n_jobs):
            if isinstance(self._metric, LinearMetric):
                return matmul(self._read_query(X), self.components_.T)
            return self._metric.place(self._scaled(X))

    @property
    def components_(self) -> Array:
        """The map L in the units of the raw features; the metric is ``M = L.T @ L``."""
        check_is_fitted(self)
        return self._scaling.to_raw(self._metric.map)

    def get_mahalanobis_matrix(self) -> Array:
        """Return M in the units of the raw features."""
        L = self.components_
        _, d = L.shape
        require_memory(d**2, f"A matrix of {d:,} features", "Use components_")
        return L.T @ L

    @property
    def local_components_(self) -> Array:
        """The maps in the units of the raw features, of shape (n_maps, r, d)."""
        check_is_fitted(self)
        return self._scaling.to_raw(self._metric.maps)

    def assign_metrics(self, X: Any = None) -> Array:
        """Return which of `local_components_` each row of `X`, or each training row, takes."""
        with threads(self.n_jobs):
            if X is not None:
                Z = self._scaled(X)
                return self._metric.assign(Z)
            gallery = self._searched()
            owner = self._metric.assign(gallery.points) if gallery.owner is None else gallery.owner
            return owner[gallery.user_points]

    def _label_gallery(self, y: Any) -> None:
        """Keep the targets `y` of a new gallery, which are in the user's order."""
        raise ValueError(f"{type(self).__name__} takes a new gallery only without y.")

    def with_gallery(self, X: Any, y: Any = None) -> Self:
        """Return a copy that keeps the learned metric, but searches the rows of `X`.

        They take the place of the training rows in every method. With their targets `y`, which
        may be classes that `fit` never saw, the copy predicts too.
        """
        Z = self._scaled(X)
        rows, _ = sort_rows(Z, steady=True)
        twin = self._without(self._of_gallery)
        with threads(self.n_jobs):
            twin._gallery = self._metric.gallery(Z[rows], rows)
            if y is not None:
                twin._label_gallery(y)
        return twin

    def without_gallery(self) -> Self:
        """Return a copy that holds no training row, to save or to share.

        It still transforms rows and measures between them. A metric that is defined by its
        training rows is refused: that of `LocalSCML`, and local metrics that belong to the rows.
        """
        check_is_fitted(self)
        twin = self._without(self._of_gallery)
        twin._metric = self._metric.without_rows()
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse
        if not hasattr(self, "transform"):
            tags.transformer_tags = None
        return tags
