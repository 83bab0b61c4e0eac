"""A map with a linear part and one hidden layer: its value, its gradient and its Jacobian."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from ..core.metrics import EmbeddedMetric
from ..forecast import tuned
from ..inputs.features import is_graded
from ..inputs.parts import part
from ..kernels.batch import RAMP, TAIL, encode_rows
from ..kernels.blocks import stack_blocks
from ..kernels.types import Array
from .trees import OFF_GRID, Trees

#: The spacing of the possible knots, in standard deviations.
_GRID = 1 / 64
#: The most ramps of all the columns together, which bounds the time of a step.
_MOST_RAMPS = 512


@part("encoding")
class Encoding:
    """Each standardised column, with its tails shortened, and then ramps between its quantiles.

    A weighted sum of a column's ramps is any piecewise-linear function of it with those knots
    (Gorishniy et al. 2022).

    Attributes
    ----------
    columns, starts, slopes : ndarray of shape (n_ramps,)
        The column of each ramp, where it starts to rise, and how fast.
    means : ndarray of shape (d + n_ramps,)
        Subtracted, to centre the result.
    """

    columns: Array
    starts: Array
    slopes: Array
    means: Array

    @classmethod
    def fit(cls, Z: Array, ramps: bool) -> Self:
        """Give each column its `ramps`, and none to a column with two values.

        Knots lie on a fixed grid, so that none gives away a training value.
        """
        d, graded = Z.shape[1], is_graded(Z)
        n_ramps = ramps * min(tuned.RAMPS, _MOST_RAMPS // max(graded.sum(), 1))
        plain = cls._plain(d)
        if n_ramps < 2:
            return plain
        knots = np.quantile(plain(Z), np.linspace(0, 1, n_ramps + 1), axis=0).T
        knots = (np.floor(knots / _GRID + OFF_GRID) + 0.5 - OFF_GRID) * _GRID
        widths = np.diff(knots, axis=1)
        used = widths > 0
        used &= (used.sum(axis=1, keepdims=True) > 1) & graded[:, None]
        columns = np.nonzero(used)[0].astype(np.int64)
        whole = cls(columns, knots[:, :-1][used], RAMP / widths[used], np.zeros(d + len(columns)))
        return replace(whole, means=whole(Z).mean(axis=0))

    @classmethod
    def _plain(cls, d: int) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0), np.empty(0), np.zeros(d))

    def without_ramps(self) -> Self:
        """Return the encoding of the columns alone."""
        return self._plain(len(self.means) - len(self.columns))

    @property
    def sources(self) -> Array:
        """The column that each encoded feature comes from."""
        return np.concatenate([np.arange(len(self.means) - len(self.columns)), self.columns])

    def __call__(self, Z: Array, dtype: Any = np.float64) -> Array:
        F = np.empty((len(Z), len(self.means)), dtype)
        encode_rows(np.ascontiguousarray(Z, float), self.columns, self.starts, self.slopes, F)
        F -= self.means.astype(dtype)
        return F

    def derivatives(self, Z: Array) -> Array:
        """Return the slope of each encoded feature along its column; at a knot, to the right."""
        d = Z.shape[1]
        tails = 1 / (1 + np.maximum(abs(Z) - TAIL, 0))
        risen = ((self(Z) + self.means)[:, self.columns] - self.starts) * self.slopes + 1e-9
        ramps = ((risen >= 0) & (risen < RAMP)) * self.slopes
        return np.hstack([np.ones((len(Z), d)), ramps]) * tails[:, self.sources]


@part("network")
class Network:
    """The map :eq:`eq-deep-map` of encoded rows, with its matrices stored transposed.

    Attributes
    ----------
    linear : ndarray of shape (p, k)
    first : ndarray of shape (p, n_hidden)
    bias : ndarray of shape (n_hidden,)
    second : ndarray of shape (n_hidden, k)
    """

    linear: Array
    first: Array
    bias: Array
    second: Array

    @classmethod
    def from_linear(cls, linear: Array) -> Self:
        """Return a map with no hidden layer."""
        p, k = linear.shape
        return cls(linear, np.zeros((p, 0)), np.zeros(0), np.zeros((0, k)))

    @classmethod
    def side_by_side(cls, networks: list[Self]) -> Self:
        """Return the map whose squared distance is the sum of those of `networks`."""
        return cls(
            np.hstack([network.linear for network in networks]),
            np.hstack([network.first for network in networks]),
            np.hstack([network.bias for network in networks]),
            block_diag(*[network.second for network in networks]),
        )

    def then(self, matrix: Array) -> Self:
        """Return this map followed by a linear one."""
        return replace(self, linear=self.linear @ matrix, second=self.second @ matrix)

    def flatten(self) -> Array:
        """Return all the weights as one vector."""
        return np.concatenate([weights.ravel() for weights in self._arrays()])

    def over(self, vector: Array) -> Self:
        """Return a network of this shape whose weights are views of `vector`."""
        views, start = [], 0
        for weights in self._arrays():
            views.append(vector[start : start + weights.size].reshape(weights.shape))
            start += weights.size
        return type(self)(*views)

    def _arrays(self) -> tuple[Array, ...]:
        return self.linear, self.first, self.bias, self.second

    def forward(self, F: Array) -> tuple[Array, Array]:
        """Return the embedded rows, and the values of the hidden units."""
        hidden = F @ self.first
        hidden += self.bias
        np.maximum(hidden, np.zeros_like(self.bias), out=hidden)  # Quicker than with 0.
        return F @ self.linear + hidden @ self.second, hidden

    def backward(self, F: Array, hidden: Array, slopes: Array) -> Self:
        """Return a loss's gradient in the weights, given its `slopes` in the embedded rows."""
        inner = slopes @ self.second.T
        inner *= hidden > 0
        return type(self)(F.T @ slopes, F.T @ inner, inner.sum(axis=0), hidden.T @ slopes)

    def jacobians(self, F: Array) -> Array:
        """Return the derivative of each embedded row in its features: shape (n, p, k)."""
        active = self.forward(F)[1] > 0
        return self.linear + self.first @ (active[:, :, None] * self.second)


@part("deep")
class NetworkMetric(EmbeddedMetric):
    """Euclidean distance after an encoding and a network, plus a linear map of some trees.

    Its local metric is ``J.T @ J``, to which the trees, being flat, add nothing.
    """

    encoding: Encoding
    network: Network
    trees: Trees | None = None
    tree_axes: Any = None

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return self.network.linear.shape[1]

    def then(self, matrix: Array) -> Self:
        """Return this map followed by a linear one."""
        axes = None if self.trees is None else self.tree_axes @ matrix
        return replace(self, network=self.network.then(matrix), tree_axes=axes)

    def scaled(self, factor: float) -> Self:
        """Return the map whose distances are `factor` times as long."""
        return self.then(factor * np.eye(self.width))

    def place(self, Z: Array) -> Array:
        def block(a: int, b: int) -> Array:
            E = self.network.forward(self.encoding(Z[a:b], self.network.linear.dtype))[0]
            if self.trees is None:
                return E.astype(float)
            return E + self.trees(Z[a:b]) @ self.tree_axes

        return stack_blocks(block, len(Z), 512)

    def matrices(self, Z: Array) -> Array:
        gather = np.arange(Z.shape[1])[:, None] == self.encoding.sources

        def block(a: int, b: int) -> Array:
            slopes = self.network.jacobians(self.encoding(Z[a:b]))
            transposed = gather @ (self.encoding.derivatives(Z[a:b])[:, :, None] * slopes)
            return transposed @ transposed.mT

        return stack_blocks(block, len(Z), 64)


def side_by_side(maps: Sequence[NetworkMetric], factors: Any) -> NetworkMetric:
    """Return the map whose squared distance is the sum of those of `maps`, times `factors`.

    At most one of them may have trees.
    """
    factors = np.broadcast_to(factors, len(maps))
    maps = [m.scaled(np.sqrt(factor)) for m, factor in zip(maps, factors) if factor]
    joined = NetworkMetric(maps[0].encoding, Network.side_by_side([m.network for m in maps]))
    for m, end in zip(maps, np.cumsum([m.width for m in maps])):
        if m.trees is not None:
            axes = np.pad(m.tree_axes, ((0, 0), (end - m.width, joined.width - end)))
            joined = replace(joined, trees=m.trees, tree_axes=axes)
    return joined
