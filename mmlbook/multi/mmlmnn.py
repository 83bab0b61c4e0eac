"""MM-LMNN: LMNN with one metric per class."""

from dataclasses import dataclass

import numpy as np

from ..core.classifier import MetricClassifier
from ..core.metrics import LocalMetric, Metric, ReferenceMetric
from ..kernels.types import Array
from ..single.lmnn import fit_margins, impostor_floats


@dataclass(eq=False, repr=False, kw_only=True)
class MMLMNN(MetricClassifier):
    r"""Multi-metric LMNN (Weinberger and Saul 2009).

    Each training row brings the map of its class: :math:`D(x, x_j) = \lVert L_{y_j}(x - x_j)
    \rVert^2`. All maps start from one `LMNN` fit and then minimise its loss together, which
    keeps their scales comparable. The distance is not symmetric, and can break the triangle
    inequality. A point never seen takes the map of its nearest training row.

    Parameters
    ----------
    n_targets : int
        Target neighbours of each row, chosen by Euclidean distance. Small classes give fewer.
    push : float above 0, up to 1
        The weight of the hinges, while the pull has ``1 - push``.
    penalty : float
        Weight of :math:`\sum_c \lVert L_c - L_0 \rVert^2`, the distance from the global map,
        against the summed loss of the rows. Small classes thus stay nearer to the global map.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first. If not, all are scaled by one factor.
    max_iter : int
        Most L-BFGS iterations, for the global map and again for the classes' maps.
    tol : float
        As in `LMNN`.
    n_jobs : int, optional
        Threads. The result does not depend on them.
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    loss_history_ : array
        The loss from the global map on, after each of the `n_iter_` iterations.

    Notes
    -----
    The loss follows the outline in Guo et al. (2023) and was not checked against the authors'
    code. The penalty is ours, in place of early stopping on validation data, and the solver is
    that of `LMNN`. There are :math:`C d^2` parameters, and memory is :math:`O(C d^2 + C n)`.
    `assign_metrics` tells which of `local_components_` a row takes.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import MMLMNN
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MMLMNN().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.local_components_.shape  # A map for each class.
    (3, 13, 13)
    """

    _metric_kind = LocalMetric
    _unit_spread = True

    n_targets: int = 3
    push: float = 0.5
    penalty: float = 10.0
    max_iter: int = 200
    tol: float = 1e-4
    verbose: bool = False

    def _floats_needed(self, n: int, d: int) -> float:
        per_class = 40.0 * d * d + 4.0 * n
        return len(self.classes_) * per_class + impostor_floats(n)

    def _learn(self, Z: Array, y: Array) -> Metric:
        n, d = Z.shape
        shared = fit_margins(self, Z, y, np.eye(d))
        start = np.tile(shared, (len(self.classes_), 1, 1))
        return ReferenceMetric(fit_margins(self, Z, y, start, self.penalty / n), Z, y)
