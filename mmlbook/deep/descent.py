"""Stochastic gradient descent that can be paused, examined and resumed."""

import numpy as np

from ..kernels.batch import adam_step, move_toward
from ..kernels.types import Array


class Adam:
    """AdamW on a float32 vector, with a running average of the last tenth or so of its path.

    The average removes the noise of the batches, as a falling rate would, but needs no last step
    to be fixed in advance. So one run offers a finished map at every step.
    """

    def __init__(self, start: Array, rate: float, decay: float = 0.0) -> None:
        self.values = np.array(start, dtype=np.float32, order="C").ravel()
        self.average = self.values.copy()
        self.rate, self.decay, self.steps = rate, decay, 0
        self._mean, self._square = np.zeros_like(self.values), np.zeros_like(self.values)

    def step(self, gradient: Array) -> None:
        """Move `values` and `average`, in place."""
        self.steps += 1
        moments = self._mean, self._square
        adam_step(self.values, gradient.ravel(), *moments, self.steps, self.rate, self.decay)
        move_toward(self.average, self.values, np.float32(min(1.0, 10 / self.steps)))
