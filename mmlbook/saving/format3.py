"""The migration from format 3, whose forecasters had no column of time, no trend and no spread."""

from typing import Any

import numpy as np

from ..forecast.cases import MANY_GAPS
from ..forecast.spread import Spread
from ..forecast.trend import Trend
from ..inputs.features import category_counts
from ..inputs.parts import contents
from .format2 import WithoutRows


def migrate(model: Any) -> None:
    """Finish a forecaster of format 3 or earlier, so that it forecasts as it did."""
    model.time_ = None
    if hasattr(model, "tree_share_"):
        model.linear_share_ = 0.0
    if "trend" in model._saved:
        model._trend, model._spread = Trend(), Spread()
    seen = getattr(model, "_seen", None)
    if seen is None:
        return
    if seen.states is not None:
        model._features.counts = category_counts(model._columns, seen.states, seen.state_counts)
    else:
        # Without the training rows, no query can be moved to their edge, nor have a gap filled.
        model._seen = WithoutRows(**contents(seen))
        model._kernel.is_plain = True
        model._features.gaps = model._features.gaps + MANY_GAPS
        model._drift.learned_from = np.inf
