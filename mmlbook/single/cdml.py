"""Curvilinear distance metric learning, with our solver."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from tqdm import trange

from ..core.classifier import MetricClassifier
from ..core.constraints import class_pairs, pair_covariances
from ..core.linalg import pad_rows
from ..core.metrics import EmbeddedMetric, Metric
from ..core.optimise import add_penalty
from ..core.starts import thin_start
from ..inputs.parameters import POSITIVE, number
from ..inputs.parts import part
from ..kernels.batch import adam_step
from ..kernels.blocks import map_rows
from ..kernels.curves import nearest_on_curve, speed_moments
from ..kernels.types import Array, Objective, Seed

#: The squared distances that matched pairs should stay below, and mismatched ones above.
_NEAR, _FAR = 2.0, 8.0
#: Each power's step, over that of the power before. With 1, nine small sets lose .016 of accuracy.
_STEP_RATIO = 0.2


class Curve:
    """The curve ``theta(t) = P (t, t^2, ..., t^c)``, and the points of it nearest to rows of `X`.

    Attributes
    ----------
    T : array of shape (n,)
        The parameter of each row's nearest point.
    unit : float
        The arc length from 0 to 1.
    coordinate : array of shape (n,)
        `unit` times the signed arc length from 0 to `T`.
    """

    def __init__(self, P: Array, X: Array) -> None:
        self._P = P
        self._X = X
        _, self._degree = P.shape
        self._powers = np.arange(1, self._degree + 1)
        self._sums = np.add.outer(self._powers, self._powers) - 2
        self._factors = np.outer(self._powers, self._powers)
        gram = P.T @ P
        sums = self._sums.ravel()
        square = np.bincount(sums + 2, gram.ravel())
        self._squared_speed = np.bincount(sums, (self._factors * gram).ravel())
        self.T, self._curvature = nearest_on_curve(square, X @ P)
        self._moments = speed_moments(self._squared_speed, np.append(self.T, 1))
        arcs = self._moments @ self._squared_speed
        self._arcs = arcs[:-1]
        self.unit = arcs[-1]
        self.coordinate = self.unit * self._arcs

    def gradient(self, slopes: Array) -> Array:
        """Return the gradient in P of ``slopes @ coordinate``."""
        arc_slopes = self.unit * slopes
        moments = np.append(arc_slopes, slopes @ self._arcs) @ self._moments
        powers = np.vander(self.T, len(self._squared_speed), increasing=True)
        speed = np.sqrt(np.maximum(powers @ self._squared_speed, 0))
        sliding = arc_slopes * speed / np.maximum(self._curvature, 1e-8)
        powers = powers[:, : self._degree]
        tangents = sliding[:, None] * powers * self._powers
        cross = (powers.T * self.T) @ tangents
        stretch = self._factors * moments[self._sums]
        return self._P @ (stretch - cross - cross.T) + self._X.T @ tangents


def _trace(P: Array, X: Array) -> Array:
    """Return a `Curve` for each matrix in the stack `P`."""
    step = max(1, 4096 // len(X))
    return map_rows(lambda some: np.array([Curve(each, X) for each in some]), P, step)


def cdml_objective(X: Array, pairs: Array, same: Array, penalty: float) -> Objective:
    """Return the function from curves P, of shape (r, d, c), to CDML's loss and its gradient."""
    m = len(pairs)
    entries = np.tile([1.0, -1.0], m), pairs.ravel(), 2 * np.arange(m + 1)
    subtract = sparse.csr_array(entries, shape=(m, len(X)))

    def objective(P: Array) -> tuple[float, Array]:
        curves = _trace(P, X)
        V = subtract @ np.column_stack([curve.coordinate for curve in curves])
        D = np.einsum("ij,ij->i", V, V)
        errors = np.where(same, np.maximum(D - _NEAR, 0), np.minimum(D - _FAR, 0))
        V *= 4 / m * errors[:, None]
        gradient = np.stack([c.gradient(slopes) for c, slopes in zip(curves, (subtract.T @ V).T)])
        return add_penalty(errors @ errors / m, gradient, penalty, P)

    return objective


@part("curves")
class CurveMetric(EmbeddedMetric):
    """A coordinate along each of the `curves`, of shape (r, d, c), padded with zeros to `width`."""

    curves: Array
    width: int

    def place(self, Z: Array) -> Array:
        def coordinates(rows: Array) -> Array:
            return np.column_stack([Curve(P, rows).coordinate for P in self.curves])

        points = map_rows(coordinates, Z, 2048)
        return pad_rows(points.T, self.width).T


@dataclass(eq=False, repr=False)
class CDML(MetricClassifier):
    r"""CDML (our solver): curvilinear distance metric learning (Chen et al. 2019).

    A linear map reads a point's position along straight axes. Here each axis is a polynomial
    curve :math:`\theta(t) = P (t, t^2, \dots, t^c)`, and the coordinate is the signed arc length
    to the curve's nearest point, times the arc length from 0 to 1. The loss :eq:`eq-cdml-loss`
    is the mean square by which matched pairs exceed a squared distance of 2, and mismatched ones
    fall short of 8, plus :math:`\lambda \lVert P \rVert^2`.

    Parameters
    ----------
    n_components : int, optional
        The curves. By default, one for each feature.
    degree : int, default=2
        c, from 1 to 8. With 1 the map is linear.
    penalty : float, default=0.01
        :math:`\lambda`.
    partners : {"nearest", "random"}, default="nearest"
        How `fit` pairs each row. Random partners stand in for the set of all pairs.
    n_partners : int, default=3
        The matched partners of each row, and the mismatched ones.
    learning_rate : float, default=0.03
        Adam's step for the linear coefficients. Each higher power takes a fifth of the last.
    n_neighbors : int, default=3
        The rows that vote.
    standardize : bool, default=True
    max_iter : int, default=50
        Adam takes exactly this many steps, and the curves with the lowest loss are kept.
    random_state : int, RandomState or None, default=0
        Seeds the starting bends and random partners.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    n_iter_ : int
    loss_history_ : ndarray
        It need not fall at every step.

    Notes
    -----
    The authors estimate the gradient along random directions; we use the exact one. A coordinate
    jumps where the nearest point moves to another arm of its curve, so the loss is not
    continuous and L-BFGS stalls on it. Adam's loss can spike too, most of all with few features;
    random partners or ``degree=1`` calm it. A step costs O(nr(cd + c³) + mr) for r curves and m
    pairs.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import CDML
    >>> X, y = load_wine(return_X_y=True)
    >>> model = CDML(n_components=3).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.transform(X).shape
    (178, 3)
    """

    _metric_kind = EmbeddedMetric
    _rules = {
        "degree": number(lambda v: 1 <= v <= 8, "an integer from 1 to 8", Integral),
        "learning_rate": POSITIVE,
    }
    _unit_spread = True

    n_components: int | None = None
    _: KW_ONLY
    degree: int = 2
    penalty: float = 1e-2
    partners: str = "nearest"
    n_partners: int = 3
    learning_rate: float = 0.03
    max_iter: int = 50
    random_state: Seed = 0
    verbose: bool = False

    def _floats_needed(self, n: int, d: int) -> float:
        rows = self._rank(d)
        for_pairs = 2 * self.n_partners * (rows + 12)
        per_row = for_pairs + rows * (2 * self.degree + 6)
        return 10.0 * self.degree * d * d + n * per_row

    def _learn(self, Z: Array, y: Array) -> Metric:
        pairs, same = class_pairs(Z, y, self.partners, self.n_partners, self.random_state)
        return self._learn_pairs(Z, pairs, same)

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        _, d = Z.shape
        axes = thin_start(self._rank(d), d, lambda: pair_covariances(Z, pairs, same))
        P = check_random_state(self.random_state).normal(0, 1e-3, (*axes.shape, self.degree))
        variance = (Z @ axes.T).var(axis=0).sum()
        P[..., 0] = axes * np.sqrt((_NEAR + _FAR) / 4 / variance)
        curves = self._descend(cdml_objective(Z, pairs, same, self.penalty), P)
        return CurveMetric(curves, self.n_components or self.n_features_in_)

    def _descend(self, objective: Objective, P: Array) -> Array:
        """Take Adam steps along the gradient, clipped to length 1; return the best iterate.

        On nine small sets, the loss ends 10% higher without the clipping.
        """
        units = _STEP_RATIO ** np.arange(self.degree)
        values = (P / units).ravel()
        mean, square = np.zeros((2, P.size))
        rate = float(self.learning_rate)
        loss, gradient = objective(P)
        best = P
        history = [loss]
        for step in trange(1, self.max_iter + 1, desc="CDML", disable=not self.verbose):
            gradient /= np.maximum(1.0, np.linalg.norm(gradient))
            adam_step(values, gradient.ravel(), mean, square, step, rate, 0.0)
            P = units * values.reshape(P.shape)
            loss, gradient = objective(P)
            if loss < min(history):
                best = P
            history.append(loss)
        self.loss_history_ = np.array(history)
        self.n_iter_ = self.max_iter
        return best
