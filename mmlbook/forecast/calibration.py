"""What a fit reads off its held-out forecasts, once the map is learned."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.metrics import Metric
from ..kernels.types import Array
from .importances import permutation_importances
from .sample import Fold, Sample
from .validation import Trial, Validation
from .weights import Kernel, credibility

#: The points that forecast the others when the worth of a state's own visits is estimated.
_KNOWN_POINTS = 8192


class Maps(NamedTuple):
    """What a learner learns: the map to keep, and the maps that stood for it on held-out rows."""

    metric: Metric
    #: The rate of the kernel that suits `metric`.
    rate: float
    validation: Validation
    #: A map for each fold of the `validation`, and their trial, which is not yet shrunk.
    fold_metrics: Sequence[Metric]
    trial: Trial
    #: `permutation_importances`, if the learner has them already.
    importances: Array | None = None


def with_credibility(
    kernel: Kernel, metric: Metric, sample: Sample, rng: np.random.Generator
) -> Kernel:
    """Tell the kernel how many of a state's own visits the forecast from other states is worth."""
    validation = Validation([Fold(sample, sample)], kernel, rng, n_known=_KNOWN_POINTS)
    exponents = validation.exponents(validation.measure([metric]))
    (points,) = validation.held
    forecasts = replace(points, targets=validation.score(exponents, kernel).forecasts)
    repeats = points.copies if points.grouped else None
    worth = credibility(points.events, forecasts.events, points.evidence, repeats)
    return replace(kernel, credibility=worth)


def column_importances(
    maps: Maps, kernel: Kernel, n_columns: int, rng: np.random.Generator
) -> Array:
    """Return each column's share of the held-out loss that shuffling the columns adds."""
    found = maps.importances
    if found is None:
        found = permutation_importances(maps.validation.folds, maps.fold_metrics, kernel, rng)
    if not found.any():  # Nothing tells the columns apart, so all that vary count the same.
        found = np.bincount(maps.validation.held[0].sources) > 0
    return np.pad(found / found.sum(), (0, n_columns - len(found)))
