"""XQDA: KISSME's metric inside the subspace where mismatched pairs differ more than matched."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ..core.linalg import class_covariances, discriminant_directions
from ..inputs.labels import distinct_labels, read_target
from ..inputs.parameters import POSITIVE
from ..inputs.warning import warn
from ..kernels.types import Array
from ._covariances import CovarianceLearner


@dataclass(eq=False, repr=False)
class XQDA(CovarianceLearner):
    r"""Cross-view quadratic discriminant analysis (Liao et al. 2015).

    It solves :math:`\Sigma_D u = \nu \Sigma_S u` for the covariances of mismatched and matched
    differences, keeps the directions with :math:`\nu > 1`, and weights each by
    :math:`\sqrt{1 - 1/\nu}`: see :eq:`eq-xqda-map`.

    Parameters
    ----------
    n_components : int, optional
        Keep this many leading directions. By default, all with :math:`\nu > 1`.
    ridge : float
        Added to the diagonal of :math:`\Sigma_S`. As in the paper it is absolute, and the
        default suits descriptors of about unit length. It shrinks with the features if their
        variances add up to less than a quarter.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance. Off by default, for descriptors that are already
        normalised. A feature so small beside the others that the ridge would outweigh it is
        scaled up even so.
    n_jobs : int, optional
        Threads. The result does not depend on them.

    Notes
    -----
    With more features than rows it works in the span of the rows, and forms no d by d matrix.
    With :math:`m = \min(n, d)` it takes :math:`O(ndm)` time and :math:`O(nd)` memory.

    Any number of cameras is allowed, where the paper has two. If no :math:`\nu` exceeds 1, it
    warns and keeps the best direction. C classes of equal size and spread leave about C - 1
    useful directions, so this suits many identities better than a few classes.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import XQDA
    >>> X, y = load_wine(return_X_y=True)
    >>> model = XQDA(2, standardize=True).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.pairwise_distances(X[:5], X[5:8]).shape
    (5, 3)
    """

    _rules = {"ridge": POSITIVE}
    _ridge_is_relative = False

    n_components: int | None = None
    _: KW_ONLY
    ridge: float = 1e-3
    standardize: bool = False

    def fit(self, X: Any, y: Any = None, cameras: Any = None) -> Self:
        """Learn the metric from features `X` of shape (n, d) and identities `y`.

        `cameras` names each row's camera. If it is given, only pairs that cross two cameras are
        used; if not, all pairs are.
        """
        with self._fitting() as model:
            training, labels = model._fit_labelled(X, y)
            if cameras is not None:
                _, cameras = distinct_labels(read_target(cameras, len(labels), "cameras"))
                cameras = cameras[training.rows]
            covariances = partial(class_covariances, y=labels, cameras=cameras)
            model._keep(model._from_covariances(training.Z, labels, covariances), training)
        return self

    def _ridge(self, Z: Array, groups: Array) -> float:
        total_variance = np.vdot(Z, Z) / len(Z)
        return self.ridge * min(1.0, 4 * total_variance)

    def _solve(self, matched: Array, mismatched: Array, ridge: float, d: int) -> Array:
        shift = np.maximum(ridge, 1e-12 * mismatched.diagonal())  # Never lost in rounding.
        ratios, rows = discriminant_directions(matched + np.diag(shift), mismatched)
        keep = ratios > 1 + 1e-9
        if not keep.any():
            message = "XQDA found no direction that sets mismatched pairs farther than matched ones"
            warn(f"{message}, and kept only the best.")
            return rows[:1]
        weights = np.sqrt(1 - 1 / ratios[keep])
        return weights[:, None] * rows[keep]
