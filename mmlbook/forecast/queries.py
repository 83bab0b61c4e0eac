"""What is done to a query before it is weighed: its gaps are filled, and its range is held."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from ..core.gallery import Gallery
from ..inputs.features import is_graded
from ..inputs.parts import cached
from ..inputs.scaling import Scaling
from ..kernels.blocks import block_rows, map_blocks
from ..kernels.search import Index
from ..kernels.types import Array

if TYPE_CHECKING:
    from .forecaster import Forecaster

#: How many plausible values stand in for a gap.
_FILLINGS = 32
#: With this many gaps in a column's training rows, the map has learned what a gap there means.
_LEARNED_GAPS = 10


def with_mild_indicators(scaling: Scaling, Z: Any) -> Any:
    """Keep the two values of an indicator at most 2 apart; return the scaled rows `Z` so.

    Standardised, a rare one would put its rows far from all others.
    """
    some = Z[:: 1 + len(Z) // 20_000]
    factors = np.where(is_graded(some), 1, np.maximum(np.ptp(some, axis=0), 2) / 2)
    scaling.scale = scaling.scale * factors
    return Z / factors if isinstance(Z, np.ndarray) else Z


def _in_blocks(states: Array, function: Any) -> list[Any]:
    size = 8 * block_rows(states.shape[1])
    return list(map_blocks(lambda a, b: function(states[a:b]), len(states), size))


def embed_states(model: "Forecaster", states: Array) -> Gallery:
    """Return a gallery with a point for each state."""
    parts = _in_blocks(
        states, lambda cells: model._metric.gallery(model._scaled_cells(cells), cells)
    )
    owner = None if parts[0].owner is None else np.concatenate([part.owner for part in parts])
    return replace(parts[0], points=np.concatenate([part.points for part in parts]), owner=owner)


def to_edge(model: "Forecaster", F: Array, margin: float) -> Array:
    """Move a feature that is far beyond its training range to the edge, which is then heard.

    One within `margin` ranges of it is ordinary, and stays: among collinear features, moving one
    alone would swamp the small differences that a map reads.
    """
    if (states := model._seen.states) is None or margin == np.inf:
        return F

    def extremes(cells: Array) -> list[Array]:
        features = model._features.apply(cells)
        return [features.min(axis=0), features.max(axis=0)]

    def bounds() -> tuple[Array, Array]:
        found = np.vstack(_in_blocks(states, extremes)).astype(float)
        return found.min(axis=0), found.max(axis=0)

    low, high = cached(model._seen, "bounds", bounds)
    inside = F.clip(low, high)
    return np.where(abs(F - inside) > margin * (high - low), inside, F)


def own_states(model: "Forecaster", F: Array) -> Array:
    """Return the training state that each row of features is, to float32's precision, or -1."""
    if (states := model._seen.states) is None:
        D, found = model._gallery.index().nearest(model._metric.place(model._scaling.apply(F)), 1)
        return np.where(D < 1e-18, found, -1)[:, 0]
    used = model._scaling.columns
    # Rare categories may differ only in their mean outcomes, which the map may have no use for.
    spare = np.isin(model._features.sources, [*model._features.means])
    spare[used] = False

    def points(F: Array) -> Array:
        return np.hstack([model._scaling.apply(F), F[:, spare]])

    index = cached(model._seen, "states", lambda: Index(points(model._features.apply(states))))
    D, found = (column[:, 0] for column in index.nearest(points(F), 1))
    equal = np.isclose(F, model._features.apply(states[found]), rtol=2e-7, atol=0)[:, used]
    return np.where((D < 1e-20) | (equal.all(axis=1) & (D < 1e-6)), found, -1)


def fill_gaps(model: "Forecaster", cells: Array) -> tuple[Array, csr_array | None]:
    """Return the queries with their gaps filled in several ways, and the matrix that averages.

    The values are those of the training states that are most alike in the other columns. A gap in
    a column that had many stays a gap, and one in a column that had few stays so in part.
    """
    doubts = np.isnan(cells) * np.maximum(1 - model._features.gaps / _LEARNED_GAPS, 0)
    if doubts.any():
        doubts[:, model._idle_columns()] = 0
    if not doubts.any() or (states := model._seen.states) is None:
        return cells, None
    rows, plain = np.flatnonzero(doubts.any(axis=1)), np.flatnonzero(~doubts.any(axis=1))
    donors = states[:: 1 + len(states) // 2000]
    Z = cached(model._seen, "donors", lambda: np.arcsinh(model._scaled_cells(donors) / 3))
    known = doubts[rows][:, model._sources] == 0
    squares = cached(model._seen, "squares", lambda: Z.T**2)
    D = known @ squares - 2 * (known * np.arcsinh(model._scaled_cells(cells[rows]) / 3)) @ Z.T
    k = min(_FILLINGS, len(donors))
    nearest = np.argsort(np.round(D, 9), axis=1, kind="stable")[:, :k]
    replaced = np.arange(k)[:, None] < k * doubts[rows, None]
    filled = np.where(replaced, donors[nearest], cells[rows, None]).reshape(-1, cells.shape[1])
    owner = np.concatenate([plain, rows.repeat(k)])
    mixture = csr_array((1 / np.bincount(owner)[owner], (owner, np.arange(len(owner)))))
    return np.vstack([cells[plain], filled]), mixture
