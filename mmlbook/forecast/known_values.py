"""How unlike all the training values in its column a single value is."""

import numpy as np

from ..kernels.types import Array
from .observations import TINY

#: Numbers that differ by less than this share may be one number, rounded to float32.
ROUNDING = 2e-7
#: The share of a column in each of its tails, and the least length of one beside the middle's.
_TAIL = 0.05
_LEVELS = 0, _TAIL, 0.5, 1 - _TAIL, 1
#: Stands for a gap, which is then one more value, far from all others.
_GAP = np.float64(1e300)


class KnownValues:
    """Scores each cell by the values that its column has in some `states`. A known one scores 0.

    - A number scores 1/2 at one tail's length from the nearest, and under 1 at any distance. The
      first negative in a column adds 1, since no size or count is negative.
    - A new category scores 1, or less where many were seen only once.
    - Every new row has a new time, so a time scores 1 only if it is further from the nearest than
      `spans` times the column's range.
    """

    def __init__(self, is_category: Array, is_time: Array, spans: Array, states: Array) -> None:
        self.is_category, self.is_time = is_category, is_time
        self.values = np.sort(self._read(states), axis=0)
        n_present = np.sum(self.values < _GAP, axis=0)
        places = np.outer(_LEVELS, n_present - 1).astype(int)
        self.first, low, self.middle, high, last = np.take_along_axis(self.values, places, axis=0)
        width, inner_width = last - self.first, high - low
        shortest = _TAIL * np.where(inner_width, inner_width, width) + TINY
        self.tails = np.maximum([low - self.first, last - high], shortest)
        self.time_limits = np.where(width, spans * width, np.inf)
        is_step = np.diff(self.values, axis=0, prepend=-np.inf, append=np.inf) > 0
        self.n_seen_once = np.sum(is_step[:-1] & is_step[1:], axis=0)

    def _read(self, cells: Array) -> Array:
        """Return the user's columns with no NaN. The components of free text follow them."""
        return np.fmin(cells[:, : self.is_time.size], _GAP, order="F")

    def _distances(self, cells: Array) -> Array:
        """Return how far each cell is from the nearest known value."""
        after = np.column_stack([a.searchsorted(v) for a, v in zip(self.values.T, cells.T)])
        places = np.clip([after - 1, after], 0, len(self.values) - 1)
        neighbours = np.take_along_axis(self.values[None], places, axis=1)
        distances = abs(cells - neighbours).min(axis=0)
        return np.where(distances > ROUNDING * abs(cells), distances, 0)

    def __call__(self, cells: Array) -> tuple[Array, Array]:
        """Return the scores of numbers and times, and those of categories. Each is 0 elsewhere."""
        cells = self._read(cells)
        distances = self._distances(cells)
        tails = np.where(cells < self.middle, *self.tails)
        is_first_negative = (cells < 0) & (self.first >= 0)
        numbers = distances / (distances + tails) + is_first_negative
        numbers = np.where(self.is_time, distances > self.time_limits, numbers)
        categories = np.sign(distances) / (1 + self.n_seen_once)
        return numbers * ~self.is_category, categories * self.is_category
