"""What is particular to `DeepNCA` and `DeepNCARegressor`: how their map is found."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np

from ..core.metrics import EmbeddedMetric
from ..forecast import tuned
from ..forecast.forecaster import TIME, Forecaster, Maps
from ..forecast.importances import permutation_importances
from ..forecast.linear import MOST_CLASSES
from ..forecast.sample import Fold, Sample
from ..forecast.validation import Validation
from ..forecast.weights import Kernel
from ..inputs.parameters import AUTO, COUNT, FRACTION, number
from ..kernels.blocks import map_items
from ..kernels.types import Seed
from .blend import Blend, likeness_maps, linear_maps, principal_axes, tree_maps
from .network import Encoding, NetworkMetric
from .training import random_start, train_networks

#: The points that forecast the held-out ones while the parts are chosen. More gained nothing.
_SEARCHED = tuned.SAMPLE_SIZE // 2


@dataclass(eq=False, repr=False)
class DeepLearner(Forecaster):
    """NCA by mini-batches on a network, beside a linear model, boosted trees and plain likeness."""

    n_components: int | str = "auto"
    _: KW_ONLY
    n_hidden: int = 128
    likeness: float | str = "auto"
    time: int | str | None = "auto"
    max_iter: int = 3200
    standardize: bool = True
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    _rules = {
        "n_components": COUNT | AUTO,
        "n_hidden": number(lambda v: v >= 0, "an integer of at least 0", Integral),
        "likeness": FRACTION | AUTO,
        "time": TIME,
        "trend": FRACTION | AUTO,
    }
    _metric_kind = EmbeddedMetric
    _skill_name = "validation_skill_"
    _unit_spread = True
    _streams = True

    @property
    def prior_weight_(self) -> float:
        """How many observations the overall distribution counts for in a forecast."""
        return self._kernel.prior

    def _floats_needed(self, n: int, d: int) -> float:
        return 30.0 * (d + tuned.BATCH_SIZE) * (self.n_hidden + tuned.BATCH_SIZE) + 80.0 * n

    def _learn_maps(self, sample: Sample, folds: list[Fold], rng: np.random.Generator) -> Maps:
        kernel = Kernel(squared=False)
        validation = Validation(folds, kernel, rng, n_known=_SEARCHED)
        Z = sample.Z[rng.integers(len(sample), size=2 * tuned.SAMPLE_SIZE)]
        encoding = Encoding.fit(Z, ramps=self.n_hidden > 0)
        parts = self._fit_networks, self._fit_trees, self._fit_linear
        generators = rng.spawn(len(parts))
        blend, trees, linear = map_items(
            lambda fit, rng: fit(validation, encoding, rng), parts, generators
        )
        self.tree_share_, blend = blend.mixed(trees, 2 * tuned.TOLERANCE)
        self.linear_share_, blend = blend.mixed(linear, tuned.CLEAR_GAIN)
        importances = permutation_importances(folds, blend.maps[:-1], blend.trial.kernel, rng)
        plain = likeness_maps(blend, Z, importances)
        self.likeness_, blend = blend.with_likeness(plain, self.likeness)

        # The folds' maps lose the same axes as the one to keep, so that they still stand for it.
        *fold_metrics, whole = principal_axes(blend.maps, Z[: tuned.SAMPLE_SIZE], self._width, rng)
        if len(folds[0].train) > _SEARCHED:  # More cases call for a narrower kernel.
            validation = Validation(folds, kernel, rng, n_known=4 * tuned.SAMPLE_SIZE)
        trial = validation.tune(validation.measure(fold_metrics), blend.rate, step=2**0.25)
        metric = whole.scaled(trial.kernel.rate)
        return Maps(metric, 1.0, validation, fold_metrics, trial, importances)

    @property
    def _width(self) -> int | None:
        """The number of coordinates, if the user gave one."""
        return None if isinstance(self.n_components, str) else self.n_components

    @property
    def _has_few_outputs(self) -> bool:
        """Whether trees and a linear model are fitted."""
        return self._numeric or len(self._seen.levels) <= MOST_CLASSES

    def _fit_networks(
        self, validation: Validation, encoding: Encoding, rng: np.random.Generator
    ) -> Blend:
        shape = self._width or tuned.WIDTH, self.n_hidden
        starts = [
            NetworkMetric(encoding, random_start(encoding, *shape, rng)) for _ in validation.folds
        ]
        title = type(self).__name__ if self.verbose else None
        training = train_networks(validation, starts, self.max_iter, title, rng)
        blend, self.loss_history_, self.n_iter_ = training
        return blend

    def _fit_trees(
        self, validation: Validation, encoding: Encoding, rng: np.random.Generator
    ) -> list[NetworkMetric]:
        is_wanted = self.n_hidden and self._has_few_outputs
        return tree_maps(validation, encoding, self.max_iter, rng) if is_wanted else []

    def _fit_linear(
        self, validation: Validation, encoding: Encoding, rng: np.random.Generator
    ) -> list[NetworkMetric]:
        return linear_maps(validation, encoding, rng) if self._has_few_outputs else []
