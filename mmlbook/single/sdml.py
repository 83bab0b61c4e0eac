"""SDML: a sparse metric, by the graphical lasso."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.covariance import GraphicalLasso

from ..core.classifier import MetricClassifier
from ..core.constraints import pair_covariances
from ..core.linalg import class_covariances, matrix_power
from ..core.metrics import LinearMetric, Metric
from ..core.starts import prior_map
from ..inputs.parameters import NON_NEGATIVE, number
from ..kernels.types import Array


def sdml_target(matched: Array, mismatched: Array, balance: float, root: Array) -> Array:
    """Return ``inv(prior) + eta (matched - mismatched)``, where ``prior = root.T @ root``.

    `eta` is the fraction `balance` of the largest value that leaves this positive definite.
    """
    excess = mismatched - matched
    gaps = np.linalg.eigvalsh(root @ excess @ root.T)
    least = 1e-9 * np.vdot(root @ matched, root)
    widest = max(gaps[-1], -gaps[0] / 100, least)
    inverse = np.linalg.inv(root)
    return inverse @ inverse.T - balance / widest * excess


def sdml_matrix(target: Array, sparsity: float, verbose: bool = False) -> Array:
    """Return the M that minimises ``tr(M target) - log det M + sparsity sum_{a != b} |M_ab|``."""
    if len(target) == 1 or not sparsity:
        return matrix_power(target, -1)
    lasso = GraphicalLasso(
        sparsity, covariance="precomputed", enet_tol=1e-10, max_iter=1000, verbose=verbose
    )
    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        # That is of an inner step; the solver still warns about the whole.
        warnings.filterwarnings("ignore", "Objective did not converge")
        return lasso.fit(target).precision_


@dataclass(eq=False, repr=False, kw_only=True)
class SDML(MetricClassifier):
    r"""Sparse distance metric learning (Qi, Tang, Zha, Chua and Zhang 2009).

    It rewards short matched pairs and long mismatched ones, stays near a prior in LogDet
    divergence, and sets most entries of M off the diagonal to zero: see :eq:`eq-sdml-loss`. That
    is the problem of the graphical lasso, which scikit-learn solves.

    Parameters
    ----------
    balance : float, at least 0 and below 1
        The weight of the pairs, as a fraction of the weight at which the problem would have no
        solution. No direction's squared length grows by much more than ``1 / (1 - balance)``.
    sparsity : float
        Weight of the absolute values of M off the diagonal, in scaled units.
    prior : {"identity", "covariance"} or array of shape (d, d)
        The Euclidean metric of the scaled features, the inverse of their covariance, or a
        positive definite M in the units of the raw features.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first. If not, all are scaled by one factor.
    n_jobs : int, optional
        Threads. The result does not depend on them.
    verbose : bool
        Print the solver's progress.

    Notes
    -----
    The paper gives the pairs a fixed weight and sums over them; here each kind is averaged, and
    `fit` uses every pair. A sweep of the solver takes :math:`O(d^3)` time or more. The zeros of
    M come back from `get_mahalanobis_matrix` to within rounding.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import SDML
    >>> M = SDML(sparsity=0.05).fit(*load_wine(return_X_y=True)).get_mahalanobis_matrix()
    >>> round(float((abs(M) < 1e-12).mean()), 1)  # The share of zeros.
    0.7
    """

    _metric_kind = LinearMetric
    _rules = {
        "balance": number(lambda v: 0 <= v < 1, "a number of at least 0 and below 1"),
        "sparsity": NON_NEGATIVE,
    }
    _unit_spread = True

    balance: float = 0.5
    sparsity: float = 0.01
    prior: str | Array = "identity"
    verbose: bool = False

    def _floats_needed(self, n: int, d: int) -> float:
        return 12.0 * d * d

    def _learn(self, Z: Array, y: Array) -> Metric:
        return self._solve(Z, *class_covariances(Z, y))

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        return self._solve(Z, *pair_covariances(Z, pairs, same))

    def _solve(self, Z: Array, matched: Array, mismatched: Array) -> Metric:
        root = prior_map(self.prior, Z, self._scaling)
        target = sdml_target(matched, mismatched, self.balance, root)
        try:
            M = sdml_matrix(target, self.sparsity, self.verbose)
        except FloatingPointError:
            raise ValueError(
                "The graphical lasso failed, since its matrix is nearly singular. Raise sparsity, "
                'lower balance, or use prior="identity" if features are nearly collinear.'
            ) from None
        return self._linear(matrix_power(M, 0.5))
