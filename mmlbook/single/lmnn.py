"""LMNN: pull target neighbours in, and push other classes out by a margin."""

from ..core.geometry import LinearMap
from ..core.linalg import spread, starting_map
from ..core.margin import MarginLearner, MarginLoss
from ..core.types import Array


def lmnn_objective(
    maps: Array, X: Array, y: Array, n_targets: int = 3, push: float = 0.5
) -> tuple[float, Array]:
    """Return the loss over all triplets and its gradient, for integer labels from 0.

    `maps` is one map, or a stack with one per class as in `MMLMNN`.
    """
    loss = MarginLoss(X, y, n_targets, push, by_class=maps.ndim == 3)
    loss.scan(maps)
    return loss(maps)


class LMNN(LinearMap, MarginLearner):
    r"""Large margin nearest neighbour (Weinberger and Saul 2009).

    Each row pulls in a few fixed target neighbours of its class, and pays a hinge for every row
    of another class that is not farther than a target by a margin of 1: see :eq:`eq-lmnn-loss`.

    Parameters
    ----------
    n_components : int, optional
        Rows of the map; one per feature by default. Fewer start from the principal axes.
    n_targets : int
        Target neighbours of each row, chosen by Euclidean distance. Small classes give fewer.
    push : float above 0, up to 1
        The paper's :math:`\mu`: the weight of the hinges, while the pull has ``1 - push``.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first. If not, all are scaled by one factor.
    max_iter : int
        Most L-BFGS iterations.
    tol : float
        Stop once an iteration lowers the loss by less than this fraction, and no impostor that
        matters is unlisted.
    n_jobs : int, optional
        Threads. The result does not depend on them.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    loss_history_ : array
        The loss at the start and after each of the `n_iter_` iterations. It is over the listed
        impostors, so it can rise when a scan finds more.

    Notes
    -----
    The paper solves a semidefinite programme. Here L-BFGS works on the map, and the hinge's
    corner is rounded over a width of 0.1. An iteration visits only a list of likely impostors,
    and a handful of :math:`O(n^2 d)` scans keep that list complete. Should more than two million
    pairs crowd the margins at once, the worst two million stand in for them all.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_targets: int = 3,
        push: float = 0.5,
        n_neighbors: int = 3,
        standardize: bool = True,
        max_iter: int = 100,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_targets = n_targets
        self.push = push
        self.n_neighbors = n_neighbors
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, Z: Array, y: Array) -> None:
        unit = spread(Z)
        self._map = self._descend(Z / unit, y, starting_map(Z, self._n_rows(Z.shape[1]))) / unit
