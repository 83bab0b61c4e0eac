"""The large-margin loss of Weinberger and Saul (2009), for one map or one map per class."""

import warnings
from typing import ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from ..kernels.blocks import map_blocks
from ..kernels.dense import distance_factors
from ..kernels.losses import margin_hinges
from ..kernels.pairs import PairList
from ..kernels.search import group_rows
from .base import MetricClassifier
from .linalg import require_matches
from .neighbours import class_neighbours
from .optimise import lbfgs, warn_if_cut_short
from .parameters import COUNT, Rule, number
from .types import Array

_SLACK = 1.3  # Rows this many times farther than the margin are listed too, for later.
_MOST_PAIRS = 2**21
_FIRST_ROUND = 4  # Iterations before the second scan; each round doubles them.


class MarginLoss:
    """LMNN's loss over a working list of impostors: calling it returns loss and gradient.

    After ``scan(maps)`` the list holds every row that violates a margin under `maps`, so that
    the value there is the sum over all triplets. Elsewhere it is a lower bound.

    Parameters
    ----------
    X : array of shape (n, d)
    y : int array of shape (n,)
        Classes numbered from 0.
    n_targets : int
        Nearest rows of its own class that each row pulls in.
    push : float
        Weight of the hinges; the pull has ``1 - push``.
    by_class : bool
        Whether maps come in a stack, and a row is measured by that of its class.
    """

    def __init__(
        self, X: Array, y: Array, n_targets: int, push: float, by_class: bool = False
    ) -> None:
        require_matches(y)
        self._X, self._y, self._push, self._by_class = X - X.mean(axis=0), y, push, by_class
        targets = class_neighbours(X, y, min(n_targets, np.bincount(y).max() - 1), 0)[0]
        self._listed = targets >= 0
        self._targets = np.nonzero(self._listed)[0], targets[self._listed]
        self._keep(np.empty(0, np.int64))

    def _keep(self, impostors: Array) -> None:
        """Make the working list from pairs coded as ``anchor * n + impostor``."""
        self.impostors = impostors
        self._anchors, others = np.divmod(impostors, len(self._X))
        first, second = np.r_[self._targets[0], self._anchors], np.r_[self._targets[1], others]
        owner = (self._y[second], self._y.max() + 1) if self._by_class else ()
        self._pairs = PairList(self._X, first, second, *owner)

    def _distances(self, maps: Array) -> tuple[Array, Array]:
        """Return each row's distances to its targets, and the distances of all listed pairs."""
        D, near = self._pairs.distances(maps), np.full(self._listed.shape, -np.inf)
        near[self._listed] = D[: len(self._targets[0])]
        return near, D

    def __call__(self, maps: Array) -> tuple[float, Array]:
        """Return the loss per target pair, and its gradient, which has the shape of `maps`."""
        (near, W), count = self._distances(maps), len(self._targets[0])
        slopes, pull = np.zeros_like(near), W[:count].sum()
        hinges = margin_hinges(near, self._anchors, W[count:], slopes)
        W[:count] = slopes[self._listed]
        W *= self._push
        W[:count] += 1 - self._push
        loss = (1 - self._push) * pull + self._push * hinges
        return loss / count, self._pairs.gradient(maps, W) / count

    def _close_pairs(self, Z: Array, columns: Array, reach: Array) -> list[tuple[Array, Array]]:
        """Return, block by block, the codes of close impostors and their distances over `reach`."""
        y, n = self._y, len(Z)
        left, right = distance_factors(Z, Z[columns])
        left[:, -2] -= _SLACK * reach  # The product is then negative for a close pair.

        def block(a: int, b: int) -> tuple[Array, Array]:
            D = (left[a:b] @ right).ravel()
            cells = np.flatnonzero(D < 0)
            i, j = a + cells // len(columns), columns[cells % len(columns)]
            other = np.flatnonzero(y[i] != y[j])
            ratio, most = _SLACK + D[cells[other]] / reach[i[other]], _MOST_PAIRS * D.size // n**2
            worst = np.argpartition(ratio, most)[: most + 1] if len(ratio) > most else slice(None)
            return (i * n + j)[other[worst]], ratio[worst]

        return list(map_blocks(block, n, max(64, 2**17 // len(columns))))

    def scan(self, maps: Array) -> int:
        """Check all pairs under `maps`, list the close ones, and count the violations newly found.

        A scan lists about two million pairs at most: the worst of each block of rows.
        """
        reach = np.maximum(1 + self._distances(maps)[0].max(axis=1), -1)  # -1: no targets.
        groups = group_rows(self._y) if self._by_class else [(..., np.arange(len(reach)))]
        found = [
            part
            for g, columns in groups
            for part in self._close_pairs(self._X @ maps[g].T, columns, reach)
        ]
        codes, ratios = map(np.concatenate, zip(*found))
        new = ~np.isin(codes, self.impostors, assume_unique=True, kind="sort")
        room = len(self.impostors) + new.sum() <= 2 * _MOST_PAIRS
        self._keep(np.sort(np.r_[self.impostors, codes[new]] if room else codes))
        return int(np.count_nonzero(ratios[new] < 1))

    def minimise(
        self, start: Array, max_iter: int, tol: float, penalty: float = 0.0, title: str = ""
    ) -> tuple[Array, Array]:
        """Alternate L-BFGS on the working list with scans; return the maps and the loss history.

        `penalty` weighs the squared distance from `start`. A round whose result a scan shows to
        be worse is undone, and counts as flat in the history. `title` turns a progress bar on.
        """

        def objective(maps: Array) -> tuple[float, Array]:
            (loss, gradient), move = self(maps), maps - start
            return loss + penalty * np.vdot(move, move), gradient + 2 * penalty * move

        self.scan(start)
        best, history, length = start, [objective(start)[0]], _FIRST_ROUND
        with tqdm(total=max_iter, desc=title, disable=not title) as bar:
            while (steps := min(length, max_iter + 1 - len(history))) > 0:
                maps, losses = lbfgs(objective, best, max_iter=steps, tol=tol)
                bar.update(len(losses) - 1)
                missed = self.scan(maps)
                loss = objective(maps)[0]
                if loss < history[-1]:
                    best, history = maps, [*history, *losses[1:-1], loss]
                else:
                    history += history[-1:] * max(1, len(losses) - 1)
                if len(losses) <= steps and (not missed or loss - losses[-1] <= tol * max(loss, 1)):
                    break
                length *= 2
        if steps <= 0 and loss > 1.01 * losses[-1]:
            message = f"max_iter={max_iter} ran out with impostors still turning up. Raise it."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        return best, np.array(history)


class MarginLearner(MetricClassifier):
    """A classifier that minimises `MarginLoss`."""

    _rules: ClassVar[dict[str, Rule]] = {
        "n_targets": COUNT,
        "push": number(lambda v: 0 < v <= 1, "above 0 and at most 1"),
    }

    def _descend(self, X: Array, y: Array, start: Array, penalty: float = 0.0) -> Array:
        """Fit one map, or a stack with one per class, and record the history."""
        name = type(self).__name__
        loss = MarginLoss(X, y, self.n_targets, self.push, by_class=start.ndim == 3)
        title = name if self.verbose else ""
        maps, self.loss_history_ = loss.minimise(start, self.max_iter, self.tol, penalty, title)
        self.n_iter_ = len(self.loss_history_) - 1
        warn_if_cut_short(name, self.loss_history_, self.max_iter)
        return maps
