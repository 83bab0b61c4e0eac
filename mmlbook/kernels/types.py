"""Type names used across the package."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Seed = int | np.random.RandomState | None

#: Parameters to loss and gradient.
Objective = Callable[[Array], tuple[float, Array]]
