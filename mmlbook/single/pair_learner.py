"""A whole learner from a loss over pairs that the user writes."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..core.classifier import MetricClassifier
from ..core.constraints import class_pairs
from ..core.metrics import LinearMetric, Metric
from ..core.optimise import add_penalty
from ..inputs.parameters import FUNCTION, NONE
from ..kernels.pairs import PairList
from ..kernels.types import Array


def _logistic_loss(D: Array, same: Array) -> tuple[Array, Array]:
    signs = np.where(same, 1, -1)
    losses = np.logaddexp(0, signs * (D - 1))
    return losses, -signs * np.expm1(-losses)


@dataclass(eq=False, repr=False)
class PairLearner(MetricClassifier):
    r"""A linear metric that minimises your own loss over pairs.

    You give the loss as a function of squared distances, with its slopes. The learner reads and
    scales the data, finds the pairs, turns the slopes into the gradient :math:`2L\,S(W)`, runs
    L-BFGS, and then searches and votes like any other. :doc:`/book/own_learner` is its guide.

    Parameters
    ----------
    loss : callable, optional
        ``loss(D, same)`` gets the squared distances of m pairs, and m booleans that say which
        match. It returns each pair's loss, or their sum, and the m derivatives of that sum with
        respect to `D`. At the start `D` has mean 1. The default is the logistic loss of a
        threshold at 1. `save` keeps only its name, so set it again before refitting a loaded model.
    n_partners : int
        `fit` pairs each row with this many nearest rows of its own class, and as many of other
        classes. For any other pairs, use `fit_pairs`.
    pull : float
        How strongly the map is held near its start, as in :eq:`eq-global-pull`.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first.
    max_iter : int
        Most L-BFGS iterations.
    tol : float
        Stop once an iteration lowers the mean loss by less than this.
    n_jobs : int, optional
        Threads. The result does not depend on them.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    loss_history_ : array
        The mean loss, with the pull, at the start and after each of the `n_iter_` iterations.

    Examples
    --------
    >>> import numpy as np
    >>> from mmlbook import PairLearner
    >>> from mmlbook.evaluation import benchmark_split
    >>> def squared_hinge(D, same):
    ...     excess = np.where(same, D, np.minimum(D - 2, 0))
    ...     return excess**2, 2 * excess
    >>> X_train, X_test, y_train, y_test = benchmark_split("wine")
    >>> PairLearner(squared_hinge).fit(X_train, y_train).score(X_test, y_test) > 0.9
    True
    """

    _rules = {"loss": FUNCTION | NONE}
    _metric_kind = LinearMetric
    _unit_spread = True

    loss: Callable[[Array, Array], tuple[Array | float, Array]] | None = None
    _: KW_ONLY
    n_partners: int = 3
    pull: float = 0.03
    max_iter: int = 200
    tol: float = 1e-6
    verbose: bool = False

    def _learn(self, Z: Array, y: Array) -> Metric:
        return self._learn_pairs(Z, *class_pairs(Z, y, "nearest", self.n_partners))

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        listed = PairList(Z, *pairs.T)
        m = len(pairs)
        _, d = Z.shape
        identity = np.eye(d)
        c = (listed.distances(identity).mean() or 1.0) ** -0.5
        pull = self.pull / d
        loss = self.loss or _logistic_loss

        def objective(A: Array) -> tuple[float, Array]:
            L = c * A
            losses, slopes = loss(listed.distances(L), same.copy())
            total = np.sum(losses)
            finite = np.isfinite(total + np.sum(slopes))
            if np.shape(slopes) != (m,) or not finite:
                raise ValueError(f"loss must return finite losses, and {m} finite slopes.")
            return add_penalty(total / m, c * listed.gradient(L, slopes) / m, pull, A - identity)

        return self._linear(c * self._minimise(objective, identity))
