"""Whether the rows that `partial_fit` has added show the map to be stale."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..inputs.parts import part
from ..kernels.types import Array
from . import tuned
from .observations import Observations

#: The share by which the mean error of all the rows must rise, beyond two standard errors.
_CLEARLY_WORSE = 0.05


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

    def after(self, errors: Array, counts: Array) -> Self:
        """Add some new `errors`, each of which stands for so many observations."""
        excesses = counts * (errors - self.expected)
        variance = self.variance + np.vecdot(excesses, excesses)
        return replace(self, excess=self.excess + excesses.sum(), variance=variance)

    def is_stale(self, seen: Observations, idle: Array) -> bool | np.bool_:
        """Say whether the rows have grown, been forecast badly, or begun to vary where `idle`."""
        if self.learned_from == np.inf:
            return False
        total = seen.total_count
        allowed = (tuned.TOLERANCE + _CLEARLY_WORSE * self.expected) * total
        is_worse = self.excess > allowed + 2 * np.sqrt(self.variance)
        cells = np.nan_to_num(seen.states[:, idle], nan=np.inf)
        return total > tuned.GROWTH * self.learned_from or is_worse or np.any(cells != cells[0])
