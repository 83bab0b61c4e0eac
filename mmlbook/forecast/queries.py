"""Weighing many queries: in blocks, on the threads, and only once if they are equal."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from ..inputs.parameters import require_memory
from ..kernels.blocks import map_blocks
from ..kernels.types import Array
from .cases import Cases, Queries
from .forecasts import Forecast
from .observations import distinct_states
from .weights import Weights

T = TypeVar("T")

#: The queries of a block. Each filling of a gap has weights of its own, so with gaps and more
#: states than this, a block is smaller.
_BLOCK = 128
_BLOCK_WITH_GAPS = 16
_MANY_STATES = 10_000
#: The numbers that a sparse weight takes: itself and its index, in its block and in the result.
_FLOATS_PER_WEIGHT = 3.0


def weigh_blocks(
    cases: Cases, cells: Array, summarise: Callable[[Queries, Weights, slice], T]
) -> list[T]:
    """Return ``summarise(queries, weights, rows)`` for each block of queries."""

    def block(start: int, stop: int) -> T:
        rows = slice(start + 1, stop + 1)  # The blocks follow the first query.
        queries = cases.fill_gaps(cells[rows])
        return summarise(queries, cases.weigh(queries), rows)

    is_heavy = np.isnan(cells.min()) and cases.seen.n_states > _MANY_STATES
    first = block(-1, 0)  # The first query builds what the threads then share.
    return [first, *map_blocks(block, len(cells) - 1, _BLOCK_WITH_GAPS if is_heavy else _BLOCK)]


def summaries(
    forecast: Forecast, cells: Array, summarise: Callable[[Any, Queries, Weights], Array]
) -> Array:
    """Return ``summarise(forecast, queries, weights)``, computed once for equal queries."""
    place: Array | slice = slice(None)
    if len(cells) > _BLOCK:
        cells, place = distinct_states(cells)
    blocks = weigh_blocks(forecast.cases, cells, lambda q, w, _: summarise(forecast, q, w))
    return np.concatenate(blocks)[place]


def weights_on_rows(forecast: Forecast, cells: Array) -> csr_array:
    """Return each query's weights on the user's rows."""
    cases, with_overall = forecast.cases, forecast.lists_overall
    seen, n_queries = cases.seen, len(cells)
    share = 1 if with_overall else min(1, cases.kernel.count(seen.n_states) / seen.n_states)
    floats = _FLOATS_PER_WEIGHT * n_queries * seen.n_observations * share
    require_memory(floats, f"The weights of {n_queries:,} queries", "Pass fewer")
    to_rows = eye_array(seen.n_rows, format="csr")[seen.rows]

    def block(queries: Queries, weights: Weights, rows: slice) -> csr_array:
        W = cases.on_observations(weights, with_overall) @ to_rows
        return W.tocsc().tocsr()  # Sorts each row's indices, in linear time.

    return vstack(weigh_blocks(cases, cells, block))
