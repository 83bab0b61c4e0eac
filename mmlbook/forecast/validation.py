"""Held-out forecasts: they score a map, and set its kernel's rate and its shrinkage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.gallery import Gallery
from ..core.metrics import Metric
from ..kernels.batch import bar_pairs, pick_probabilities
from ..kernels.blocks import block_rows, map_items, run_blocks
from ..kernels.types import Array
from . import tuned
from .observations import TINY
from .sample import Fold, Sample
from .search import climb
from .weights import Kernel

#: The numbers of observations that the overall distribution may be worth. With 16, a noisy held-out
#: score halved the forecasts of rare claims; forecasts without skill are the floor's to shrink.
_PRIORS = 4.0 ** np.arange(-5, 2)
#: The powers of a step by which a kernel's rate may change.
_POWERS = range(-12, 13)
#: With many classes, fewer points are held out: their forecasts hold about so many numbers.
_MOST_FORECASTS, _FEWEST_HELD = 2**18, 400


def belief(effect: float, error: float) -> float:
    """Return the share of an effect to believe, from 0 to 1, given its standard `error`."""
    ratio = max(effect, 0) / (tuned.STANDARD_ERRORS * error + TINY)
    return float(-np.expm1(-(ratio**4)))


def belief_in_slope(products: Array, squares: Array, groups: Array) -> float:
    """Return how far to believe that outcomes rise with their forecasts.

    `products` are each point's forecast times its outcome, and `squares` its forecast squared, both
    centred and weighted. The slope's standard error allows for correlation within the `groups`, and
    between each group and the next, as in a slow series.
    """
    slope = products.sum() / (squares.sum() + TINY)
    groups = np.unique(groups, return_inverse=True)[1]
    residuals = np.bincount(groups, products - slope * squares)
    variance = float(residuals @ residuals) + TINY
    count = float(np.sum(np.bincount(groups, squares) >= 1e-9 * squares.max()))
    covariance = float(residuals[1:] @ residuals[:-1]) if count <= tuned.BLOCKS else 0.0
    correlation = max(covariance / variance, 0)
    inflation = (1 + correlation) / (1 - correlation)
    count = max(count / inflation, min(count, 2 * tuned.FOLDS))
    error = np.sqrt(variance * inflation) * (1 + 6 / count)  # A few groups fix it poorly.
    return belief(products.sum(), error)


@dataclass(frozen=True, eq=False)
class Trial:
    """A kernel, with each held-out point's forecast and loss under it, and their mean loss."""

    kernel: Kernel
    forecasts: Array
    losses: Array
    loss: float


def distances_apart(
    metric: Metric, Z: Array, held: Sample, known: Sample, gallery: Gallery
) -> Array:
    """Return the squared distances from the `held` points, at `Z`, to the `known` ones' `gallery`.

    They are in float32. Those within a group, or between near copies, are infinite.
    """
    points = metric.place(Z)
    D = np.empty((len(held), len(known)), np.float32)

    def block(a: int, b: int) -> None:
        squares = np.ascontiguousarray(metric.distances(points[a:b], gallery))
        bar_pairs(squares, held.copies[a:b], known.copies, held.groups[a:b], known.groups, D[a:b])

    run_blocks(block, len(D), 4 * block_rows(len(known)))
    return D


class Validation:
    """A sample of each fold's `held` points, beside the `known` points that forecast them.

    The loss is the squared error of the targets, and for classes also half of the log loss. For a
    number, a trial's mean loss is raised for any bias in its mean forecast.
    Methods take a list with a metric, or a matrix of distances, for each fold.
    """

    def __init__(
        self,
        folds: Sequence[Fold],
        kernel: Kernel,
        rng: np.random.Generator,
        n_held: int = 0,
        n_known: int = 0,
    ) -> None:
        self.folds, self.kernel = folds, kernel
        first = folds[0].train
        most = max(_MOST_FORECASTS // len(first.overall), _FEWEST_HELD)
        n_held = min(n_held or tuned.SAMPLE_SIZE, most) // len(folds)
        self.held = [fold.held.draw(n_held, rng) for fold in folds]
        self.known = [fold.train.draw(n_known or tuned.SAMPLE_SIZE, rng) for fold in folds]
        self.targets = np.vstack([held.targets for held in self.held])
        self.visits = np.hstack([held.visits for held in self.held])
        mass = np.hstack([held.mass for held in self.held])
        #: Each held-out point's share of a mean.
        self.shares = mass / mass.sum()
        groups = np.hstack([held.groups for held in self.held])
        self.groups = np.unique(groups, return_inverse=True)[1]

        self.grouped, self.classes = first.grouped, first.scales is None
        self.scales = np.ones(len(first.overall)) if first.scales is None else first.scales
        sizes = [len(held) for held in self.held]
        self.overall = np.repeat([fold.train.overall for fold in folds], sizes, axis=0)
        self._within = self.targets * (1 - self.targets)  # The variance of an event in a point.
        self._within[:, -1] *= self.classes
        self._least = 1e-4 * (self.shares @ self.targets)
        #: The trial of forecasts that ignore the features.
        self.constant = self._best_trial([kernel], self.overall, np.zeros((1, len(mass))))

    def measure(self, metrics: Sequence[Metric]) -> list[Array]:
        """Return each fold's `distances_apart`."""

        def one(metric: Metric, held: Sample, known: Sample) -> Array:
            gallery = metric.gallery(known.Z[:], known.states)
            return distances_apart(metric, held.Z[:], held, known, gallery)

        return map_items(one, metrics, self.held, self.known)

    def exponents(self, distances: list[Array]) -> list[Array]:
        """Overwrite squared distances with what the kernel decays in, for the neighbours only."""

        def one(D: Array, fold: Fold) -> Array:
            most = self.kernel.count(len(fold.train))

            def block(a: int, b: int) -> None:
                rows = D[a:b]
                if most < D.shape[1] / 2:
                    radii = np.partition(rows, most - 1)[:, most - 1, None]
                    np.putmask(rows, radii < rows, np.inf)
                if not self.kernel.squared:
                    np.sqrt(rows, out=rows)

            run_blocks(block, len(D), 4 * block_rows(D.shape[1]))
            return D

        return map_items(one, distances, self.folds)

    def _best_trial(self, kernels: list[Kernel], estimates: Array, kept: Array) -> Trial:
        """Return the first good trial of the `kernels`, which differ only in their shrinkage.

        Each keeps the shares in its row of `kept` of the points' `estimates`.
        """
        predicted = (estimates - self.overall) * self.scales
        observed = (self.targets - self.overall) * self.scales
        losses = kept * np.vecdot(predicted, predicted) - 2 * np.vecdot(predicted, observed)
        losses = kept * losses + np.vecdot(observed, observed)
        losses += 1e-6  # So that rounding, in float32, never decides between two perfect forecasts.
        if self.classes:
            losses += self._log_losses(predicted, kept) / 2
        means = losses @ self.shares
        if not self.classes:
            means *= self._bias_factors(kept * predicted[:, -1], observed[:, -1])
        # A prior weighs most at the edge of the data, where few points can object to it.
        best = np.argmax(means <= means.min() * (1 + tuned.TOLERANCE / 2))
        forecasts = self.overall + kept[best, :, None] * (estimates - self.overall)
        return Trial(kernels[best], forecasts, losses[best], means[best])

    def _log_losses(self, predicted: Array, kept: Array) -> Array:
        """Return each point's log loss, for each row of the shares that are `kept`."""
        i, j = np.nonzero(self.targets)
        chances = self.overall[i, j] + kept[:, i] * predicted[i, j]
        logs = self.targets[i, j] * np.log(np.minimum(chances + self._least[j], 1))
        return -np.add.reduceat(logs, i.searchsorted(range(len(predicted))), axis=1)

    def _bias_factors(self, predicted: Array, observed: Array) -> Array:
        """Return 1 plus the squared relative bias of each row of `predicted` means.

        A squared error hardly notices when a map halves the mean forecast of a rare outcome.
        """
        biases = (predicted - observed) @ self.shares
        return 1 + (2 * biases / (self.shares @ abs(observed) + TINY)) ** 2

    def score(self, exponents: list[Array], kernel: Kernel, priors: Array | None = None) -> Trial:
        """Return the trial of a `kernel`; if `priors` are given, with the best of them."""
        found = map_items(partial(_kernel_estimates, kernel.rate), exponents, self.known)
        estimates, sizes = np.hsplit(np.vstack(found), [-1])
        priors = np.array([kernel.prior]) if priors is None else priors
        kept = (1 - kernel.floor) * sizes.T / (sizes.T + priors[:, None] + TINY)
        return self._best_trial([replace(kernel, prior=prior) for prior in priors], estimates, kept)

    def tune(self, distances: list[Array], rate: float = 1.0, step: float = 2.0) -> Trial:
        """Find the best prior, and the best rate by factors of `step`; 1 keeps the `rate`.

        A narrow kernel may score well only because a large prior shrinks it, and then nearly all of
        a forecast goes to the overall distribution. So the rate is then chosen without a prior.
        The `distances` are overwritten with their `exponents`.
        """
        exponents = self.exponents(distances)
        if step == 1:
            return self.score(exponents, replace(self.kernel, rate=rate), _PRIORS)
        # Under a kernel that is wider than the data, no step would show a gain.
        rate = max(rate, 1 / (float(np.median(exponents[0][0])) or np.inf))

        def best(priors: Array) -> Trial:
            def score(power: int) -> Trial:
                return self.score(exponents, replace(self.kernel, rate=rate * step**power), priors)

            return climb(score, _POWERS, _POWERS.index(0), slack=-tuned.TOLERANCE / 4)[1]

        trial = best(_PRIORS)
        if trial.kernel.prior > 1:
            trial = self.score(exponents, best(_PRIORS[:1]).kernel, _PRIORS)
        return trial

    def error(self, gains: Array) -> float:
        """Return the standard error, over the groups, of the mean of the points' `gains`."""
        sums = np.bincount(self.groups, self.shares * (gains - self.shares @ gains))
        return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)))

    def beats(self, trial: Trial, other: Trial, errors: float = 1.0) -> bool:
        """Say whether a trial's loss is below the other's by so many standard errors."""
        return other.loss - trial.loss > errors * self.error(other.losses - trial.losses) + 1e-9

    def squared_error(self, trial: Trial, columns: slice = slice(None)) -> float:
        """Return the squared error of these columns of the targets, over all observations."""
        errors = (trial.forecasts - self.targets) ** 2 + self._within
        return float(self.shares @ errors[:, columns] @ self.scales[columns] ** 2)

    def skill(self, trial: Trial, columns: slice = slice(None)) -> float:
        """Return the share of the overall distribution's squared error that the trial removes."""
        plain = self.squared_error(self.constant, columns)
        return (plain - self.squared_error(trial, columns)) / (plain + TINY)

    def shrink(self, trial: Trial) -> Trial:
        """Set the kernel's floor: shrink the forecasts as far as their skill could be chance."""
        predicted = trial.forecasts - self.overall
        scaled = predicted * self.scales**2 * self.shares[:, None]
        products = np.vecdot(scaled, self.targets - self.overall)
        squares = np.vecdot(scaled, predicted)
        if self.grouped:
            kept = belief_in_slope(products, squares, self.groups)
        else:  # Every visit to a state is an independent observation.
            visits = np.maximum(self.visits, 1)
            residuals = products - squares * products.sum() / (squares.sum() + TINY)
            within = np.vecdot(scaled**2, self._within) * (visits > 1)
            kept = belief(products.sum(), np.sqrt(np.sum((residuals**2 + within) / visits)))
        kernel = replace(trial.kernel, floor=1 - kept)
        return self._best_trial([kernel], trial.forecasts, np.full((1, len(predicted)), kept))


def neighbour_shares(exponents: Array, known: Sample, rate: float) -> tuple[Array, Array]:
    """Return each row's weights on the `known` points, which sum to 1, and their effective size."""
    mass = np.maximum(known.mass / known.mass.max(), 1e-12).astype(np.float32)
    P = np.empty_like(exponents)
    pick_probabilities(exponents, float(rate), mass, P)
    squares = np.square(P) @ np.float32(1 / known.visits)
    return P, (squares > 0) / np.maximum(squares, TINY)


def _kernel_estimates(rate: float, exponents: Array, known: Sample) -> Array:
    """Return the forecasts before they are shrunk, and their effective sizes as a last column."""
    targets = known.targets.astype(np.float32)
    out = np.empty((len(exponents), targets.shape[1] + 1))

    def block(a: int, b: int) -> None:
        P, out[a:b, -1] = neighbour_shares(exponents[a:b], known, rate)
        out[a:b, :-1] = P @ targets

    run_blocks(block, len(out), 2 * block_rows(len(known)))
    return out
