"""What is particular to `DeepNCA` and `DeepNCARegressor`: how their map is found."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral

import numpy as np

from ..core.metrics import EmbeddedMetric
from ..forecast.forecaster import Forecaster, Learned
from ..forecast.held_out import HeldOut, split_folds
from ..forecast.sample import Sample
from ..forecast.weights import Kernel
from ..inputs.parameters import AUTO, COUNT, FRACTION, number
from ..kernels.types import Seed
from . import blend
from .network import NetworkMetric
from .selection import race
from .trees import Trees

#: The width of one fold's network, unless `n_components` says otherwise.
_WIDTH = 16
#: Trees are grown for a number, and for up to this many classes.
_MOST_CLASSES = 10
#: The folds together are less noisy than the one that the width is tuned on.
_SHARPER = 1.1


@dataclass(eq=False, repr=False)
class DeepLearner(Forecaster):
    """NCA by mini-batches, on a network for each fold, beside boosted trees and plain likeness."""

    n_components: int | str = "auto"
    _: KW_ONLY
    n_hidden: int = 128
    likeness: float | str = "auto"
    max_iter: int = 3200
    standardize: bool = True
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    _rules = {
        "n_components": COUNT | AUTO,
        "n_hidden": number(lambda v: v >= 0, "an integer of at least 0", Integral),
        "likeness": FRACTION | AUTO,
    }
    _metric_kind = EmbeddedMetric
    _unit_spread = True
    _streams = True

    @property
    def prior_weight_(self) -> float:
        """How many observations the overall distribution counts for in a forecast."""
        return self._kernel.prior

    def _floats_needed(self, n: int, d: int) -> float:
        return 5.0 * d * d + 30.0 * (d + 512) * self.n_hidden + 80.0 * n

    def _train_networks(
        self, sample: Sample, n_folds: int, enough: float, rng: np.random.Generator
    ) -> tuple[list[NetworkMetric], float]:
        """Return a network of the winning kind for each fold, and the rate of its kernel."""
        kernel, few = Kernel(squared=False), min(700, len(sample) / 3)
        judges = HeldOut(sample, n_folds, kernel, rng, few, n_known=2048)
        folds = [kept for kept, _ in split_folds(sample, n_folds, enough)]
        width = _WIDTH if isinstance(self.n_components, str) else self.n_components
        title = type(self).__name__ if self.verbose else None
        winner, self.n_iter_ = race(judges, folds, width, self.n_hidden, self.max_iter, rng, title)
        self.kind_ = winner.kind
        self.loss_history_ = np.mean([d.losses[: winner.steps] for d in winner.descents], axis=0)
        return winner.on_folds(), winner.best.kernel.rate

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Learned:
        n, kernel, self.tree_share_ = len(sample), Kernel(squared=False), 0.0
        n_folds = 3 if n <= 100 else 5 if n < 10_000 else 8
        enough = max(n if n < 10_000 else n / 5, 1000)
        maps, rate = self._train_networks(sample, n_folds, enough, rng)
        whole = blend.side_by_side(maps, [1 / len(maps)] * len(maps))

        held = HeldOut(sample, n_folds, kernel, rng, enough, n_held=2500, n_known=2048)
        if self.n_hidden and (self._numeric or len(sample.overall) <= _MOST_CLASSES):
            sums = blend.boost(held, self.max_iter, rng)
            trees = [blend.tree_map(whole, trees) for trees in (Trees.mean_of(sums), *sums)]
            self.tree_share_, factors, trial = blend.mix(
                held, maps, trees[1:], rate, (0, *blend.TREE_SHARES), 0
            )
            whole, *maps = (
                blend.side_by_side(list(two), factors) for two in zip((whole, *maps), trees)
            )
            rate = trial.kernel.rate

        size = int(np.clip(30_000 // sample.Z.shape[1], 200, 1000))
        few = HeldOut(sample, n_folds, kernel, rng, 700, n_held=size, n_known=1024)
        some = maps[: len(few.held)]
        importances = few.importances(some, few.tune(few.measure(some), rate).kernel, rng)
        Z, self.likeness_ = sample.Z[rng.integers(n, size=min(2048, 256 + 2 * n))], 0.0
        if self.likeness and importances.any():
            plain = blend.likeness_map(whole, Z, sample.sources, importances)
            shares = (0, *blend.LIKENESSES) if isinstance(self.likeness, str) else (self.likeness,)
            self.likeness_, factors, trial = blend.mix(
                held, maps, [plain] * len(maps), rate, shares, blend.PRICE
            )
            whole, *maps = (blend.side_by_side([m, plain], factors) for m in (whole, *maps))
            rate = trial.kernel.rate

        held = HeldOut(sample, n_folds, kernel, rng, enough, 2500 if n < 10_000 else 1600, 16_384)
        trial = held.trusted(held.tune(held.measure(maps), rate, [2**0.5, 2**0.25]))
        self.validation_skill_ = held.skill(trial)
        whole = whole.then(_SHARPER * trial.kernel.rate * np.eye(whole.width))
        Z = Z + 0.1 * rng.normal(size=Z.shape) * (n < 100)  # So that a few rows fix every axis.
        width = None if isinstance(self.n_components, str) else self.n_components
        metric = blend.principal_axes(whole, Z, width)
        return Learned(metric, replace(trial.kernel, rate=1.0), held, trial, importances)
