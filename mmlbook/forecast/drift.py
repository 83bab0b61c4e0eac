"""Whether the rows that `partial_fit` has added show the map to be stale."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..inputs.parts import part
from ..kernels.types import Array
from .observations import Observations

#: The map is learned again once the observations are this many times what it was learned from.
_GROWTH = 1.5


@part("drift")
class Drift:
    """How much worse the new rows were forecast, before they were added, than held-out ones were.

    Errors are shares of the overall distribution's squared error.
    """

    #: The observations that the map was learned from; infinity if it is never to change.
    learned_from: float
    expected: float = np.nan
    #: The sum over the new rows of their error less the expected one, and its variance.
    excess: float = 0.0
    variance: float = 0.0

    def after(self, errors: Array, unit: float, counts: Array, total: float) -> Self:
        """Add `total` new observations, given the `errors` and `counts` of a sample of them."""
        surprises, counts = errors / (unit or 1.0) - self.expected, counts * total / counts.sum()
        excess, variance = counts @ surprises, counts**2 @ surprises**2
        return replace(self, excess=self.excess + excess, variance=self.variance + variance)

    def is_stale(self, seen: Observations, idle: Array) -> bool:
        """Say whether the rows have grown, been forecast badly, or begun to vary where `idle`."""
        total, cells = seen.counts.sum(), np.nan_to_num(seen.states[:, idle], nan=np.inf)
        worse = self.excess > (0.002 + 0.04 * self.expected) * total + 2 * np.sqrt(self.variance)
        woken = (cells != cells[0]).any() and self.learned_from < np.inf
        return bool(total > _GROWTH * self.learned_from or worse or woken)
