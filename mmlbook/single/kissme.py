"""KISSME: a metric from the likelihood ratio of matched and mismatched differences."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..core.linalg import matrix_power, spectrum
from ..kernels.types import Array
from ._covariances import CovarianceLearner, with_ridge
from ._whitening import ridge_for


def kissme_map(matched: Array, mismatched: Array) -> Array:
    """Return L such that ``L.T @ L`` is the positive part of ``inv(matched) - inv(mismatched)``.

    It has a row for each positive eigenvalue, largest first, or else one row of zeros.
    """
    precision = matrix_power(matched, -1)
    values, rows = spectrum(precision - matrix_power(mismatched, -1))
    values[values < 1e-13 * np.trace(precision)] = 0  # So small a value is only rounding.
    return (np.sqrt(values)[:, None] * rows)[: max(1, np.count_nonzero(values))]


@dataclass(eq=False, repr=False)
class KISSME(CovarianceLearner):
    r"""The "keep it simple and straightforward" metric of Köstinger et al. (2012).

    Differences of matched and of mismatched pairs are taken to be zero-mean Gaussians. Their
    log-likelihood ratio gives :math:`M = \Sigma_S^{-1} - \Sigma_D^{-1}`, whose negative
    eigenvalues are then set to zero: see :eq:`eq-kissme-metric`.

    Parameters
    ----------
    n_components : int, optional
        Keep this many leading rows of the map. By default, one per positive eigenvalue.
    ridge : float or "auto"
        Added to the diagonals of both covariances, in units of the matched pairs' mean variance.
        "auto" is 1e-6 with up to 0.6 features for each independent matched difference, and then
        rises to 0.5.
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
    `fit` uses every pair of rows where the paper samples them, and the ridge is an addition.
    With :math:`m = \min(n, d)` it takes :math:`O(ndm)` time and :math:`O(nd)` memory.

    The paper applies PCA first, and so should you unless matched pairs far outnumber features:
    ``make_pipeline(PCA(50), KISSME())``. C classes of equal size and spread leave about C - 1
    useful directions, so this suits many identities better than a few classes.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import KISSME
    >>> X, y = load_wine(return_X_y=True)
    >>> model = KISSME(2, standardize=True).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.transform(X).shape
    (178, 2)
    """

    n_components: int | None = None
    _: KW_ONLY
    ridge: float | str = "auto"
    standardize: bool = False

    def _ridge(self, Z: Array, groups: Array) -> float:
        _, d = Z.shape
        return ridge_for(self.ridge, groups, d, plenty=0.6, least=1e-6)

    def _solve(self, matched: Array, mismatched: Array, ridge: float, d: int) -> Array:
        return kissme_map(*with_ridge(matched, mismatched, ridge, d))
