"""GMML: the metric as a geometric mean of two matrices."""

from dataclasses import dataclass

from ..core.linalg import matrix_power
from ..inputs.parameters import FRACTION, POSITIVE
from ..kernels.types import Array
from ._covariances import CovarianceLearner, with_ridge


def gmml_map(matched: Array, mismatched: Array, t: float = 0.5) -> Array:
    """Return L such that ``L.T @ L`` is a fraction `t` along the geodesic between two metrics.

    It runs from ``inv(matched)`` to `mismatched`.
    """
    root = matrix_power(matched, 0.5)
    return matrix_power(root @ mismatched @ root, t / 2) @ matrix_power(matched, -0.5)


@dataclass(eq=False, repr=False, kw_only=True)
class GMML(CovarianceLearner):
    r"""Geometric mean metric learning (Zadeh, Hosseini and Sra 2016).

    It minimises :math:`\operatorname{tr}(M\Sigma_S) + \operatorname{tr}(M^{-1}\Sigma_D)` for the
    covariances of matched and mismatched differences. The answer is the midpoint of the geodesic
    from :math:`\Sigma_S^{-1}` to :math:`\Sigma_D`: see :eq:`eq-gmml-geodesic`.

    Parameters
    ----------
    t : float from 0 to 1
        The place on that geodesic. 0 whitens the classes, and 0.5 is the midpoint.
    ridge : float
        Added to the diagonals of both covariances, in units of the matched pairs' mean variance.
        It draws the metric towards the Euclidean one.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first.
    n_jobs : int, optional
        Threads. The result does not depend on them.

    Notes
    -----
    `fit` averages over every pair of rows, where the paper sums over a sample; give a sample to
    `fit_pairs` for that. It takes :math:`O(nd^2 + d^3)` time. The metric always has full rank,
    so a useless feature is never dropped.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import GMML
    >>> X, y = load_wine(return_X_y=True)
    >>> model = GMML(t=0.3).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.get_mahalanobis_matrix().shape
    (13, 13)
    """

    _rules = {"t": FRACTION, "ridge": POSITIVE}
    _stays_in_span = False

    t: float = 0.5
    ridge: float = 1e-3

    def _solve(self, matched: Array, mismatched: Array, ridge: float, d: int) -> Array:
        return gmml_map(*with_ridge(matched, mismatched, ridge, d), self.t)
