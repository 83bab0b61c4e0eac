"""Held-out points: they judge a map, and set its kernel's width and its shrinkage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.metrics import EmbeddedMetric, Metric
from ..kernels.batch import bar_pairs, pick_probabilities
from ..kernels.blocks import block_rows, run_blocks
from ..kernels.dense import distance_factors
from ..kernels.types import Array
from .sample import Sample
from .weights import Kernel

#: The shrinkages that are tried: what the overall distribution is worth, and its least share.
_PRIORS, _FLOORS = map(np.ravel, np.meshgrid(4.0 ** np.arange(-5, 4), [0, 0.003, 0.03, 0.2]))
#: An effect of this many standard errors is trusted to 63%, and one of half as many to 6%.
_DOUBT = 2.3


def _trust(effect: float, error: float) -> float:
    """Return the share of an effect to believe. It rises smoothly from 0 to 1."""
    return float(-np.expm1(-(min(max(effect, 0) / (_DOUBT * error + 1e-30), 10) ** 4)))


@dataclass(frozen=True, eq=False)
class Trial:
    """The kernel that suits some maps best, and how they did with it on the held-out points."""

    kernel: Kernel
    #: Each point's forecast and loss, and their mean loss.
    forecasts: Array
    losses: Array
    loss: float


def _measurer(metric: Metric, held: Sample, known: Sample) -> Callable[[Array], Array]:
    """Return the function from features for the `held` points to their barred distances."""
    gallery = metric.gallery(known.Z[:], known.states)
    centre, embedded = gallery.points.mean(axis=0), isinstance(metric, EmbeddedMetric)

    def distances(Z: Array) -> Array:
        points, D = metric.place(Z), np.empty((len(held), len(known)), np.float32)
        left, right = distance_factors(points - centre, gallery.points - centre)

        def block(a: int, b: int) -> None:
            squares = left[a:b] @ right if embedded else metric.distances(points[a:b], gallery)
            labels = held.states[a:b], known.states, held.groups[a:b], known.groups
            bar_pairs(np.ascontiguousarray(squares), *labels, D[a:b])

        run_blocks(block, len(D), max(32, block_rows(len(known), 2**17 if embedded else 2**21)))
        return D

    return distances


def split_folds(sample: Sample, n_folds: int, enough: float) -> list[tuple[Sample, Sample]]:
    """Return the points that each of the last folds keeps, and those that it holds out.

    Folds are held out until they hold `enough` points, an eighth as many of the rarer outcomes,
    and half of the groups. With one fold, every point is forecast from all the others.
    """
    folds = sample.folds(n_folds)
    used, sizes = (values[::-1] for values in np.unique(folds, return_counts=True))
    weights = sample.mass * sample.rarity / sample.visits  # Rare outcomes are what counts.
    telling = (weights @ sample.visits) ** 2 / (weights**2 @ sample.visits + 1e-300)
    share = max(enough / len(sample), enough / (8 * telling + 1e-9), sample.grouped / 2.1)
    used = used[: np.cumsum(sizes).searchsorted(share * len(sample)) + 1]
    kept = [sample.take(np.flatnonzero((folds != fold) | (len(sizes) == 1))) for fold in used]
    return list(zip(kept, (sample.take(np.flatnonzero(folds == fold)) for fold in used)))


class HeldOut:
    """The folds of `split_folds`, each beside the points that are `kept` to forecast it.

    The loss is the squared error of the targets, and for classes also half of the log loss. A
    sample of `n_known` kept points makes the forecasts of `n_held` in all.
    """

    def __init__(
        self,
        sample: Sample,
        n_folds: int,
        kernel: Kernel,
        rng: np.random.Generator,
        enough: float = 1000,
        n_held: int = 2000,
        n_known: int = 3072,
    ) -> None:
        folds = split_folds(sample, n_folds, enough)
        self.kernel, self.kept = kernel, [kept for kept, _ in folds]
        self.known = [kept.draw(n_known, rng) for kept in self.kept]
        self.held = [held.draw(n_held // len(folds), rng) for _, held in folds]
        self.targets, mass, self.visits, groups = (
            np.concatenate([vars(held)[name] for held in self.held])
            for name in ("targets", "mass", "visits", "groups")
        )
        self.shares, self.grouped = mass / mass.sum(), sample.grouped
        self.groups, self.classes = np.unique(groups, return_inverse=True)[1], sample.scales is None
        self.scales = np.ones(len(sample.overall)) if sample.scales is None else sample.scales
        self.overall = np.repeat([k.overall for k in self.kept], list(map(len, self.held)), axis=0)
        self._within = self.targets * (1 - self.targets)  # The variance of an event in a point.
        self._within[:, -1] *= self.classes
        self._least = 1e-4 * sample.overall
        #: The losses of forecasts that ignore the features.
        self.constant = self._losses(self.overall, np.zeros((1, len(mass))))[0]

    def measure(self, metrics: Sequence[Metric]) -> list[Array]:
        """Return each fold's squared distances, in float32; infinity where none may vouch."""
        folds = zip(metrics, self.held, self.known)
        return [_measurer(metric, held, known)(held.Z[:]) for metric, held, known in folds]

    def _forecast(self, D: Array, known: Sample, rate: float) -> Array:
        """Return the kernel's forecasts, and then their effective sizes as a last column."""
        mass, targets = known.mass / known.mass.max(), known.targets.astype(np.float32)
        mass, inverse = np.maximum(mass, 1e-12).astype(np.float32), np.float32(1 / known.visits)
        out = np.empty((len(D), targets.shape[1] + 1))

        def block(a: int, b: int) -> None:
            P = np.empty_like(D[a:b])
            pick_probabilities(D[a:b], D[a:b].min(axis=1), rate, mass, P)
            out[a:b, :-1] = P @ targets
            squares = np.square(P, out=P) @ inverse
            out[a:b, -1] = (squares > 0) / np.maximum(squares, 1e-30)

        run_blocks(block, len(D), max(32, block_rows(len(known))))
        return out

    def _losses(self, forecasts: Array, kept: Array) -> Array:
        """Return each point's loss, for each row of shares that are `kept` of the forecasts."""
        said, came = ((v - self.overall) * self.scales for v in (forecasts, self.targets))
        a, b, c = (
            np.einsum("ij,ij->i", u, v) for u, v in ((said, said), (said, came), (came, came))
        )
        losses = (a * kept - 2 * b) * kept + c
        if self.classes:
            i, j = np.nonzero(self.targets)
            chances = self.overall[i, j] + kept[:, i] * said[i, j] + self._least[j]
            logs = self.targets[i, j] * np.log(chances / (1 + 1e-4))
            losses -= np.add.reduceat(logs, np.flatnonzero(np.diff(i, prepend=-1)), axis=1) / 2
        return losses

    def _try(self, distances: list[Array], kernels: tuple[float, Array, Array]) -> Trial:
        rate, priors, floors = kernels
        found = np.vstack([self._forecast(*fold, rate) for fold in zip(distances, self.known)])
        forecasts, sizes = found[:, :-1], found[:, -1]
        kept = (1 - floors[:, None]) * sizes / (sizes + priors[:, None])
        losses = self._losses(forecasts, kept)
        # A prior weighs most at the data's edge, where few points can object: so it is charged.
        charges = 2e-4 * (self.shares @ self.constant) * np.log(priors + 1e-300)
        best = np.round(losses @ self.shares + charges, 7).argmin()
        kernel = replace(self.kernel, rate=rate, prior=priors[best], floor=floors[best])
        forecasts = self.overall + kept[best, :, None] * (forecasts - self.overall)
        return Trial(kernel, forecasts, losses[best], losses[best] @ self.shares)

    def _heard(self, distances: list[Array]) -> list[Array]:
        """Overwrite squared distances with what the kernel decays in, for those that it hears."""
        for D, kept in zip(distances, self.kept):
            if (most := self.kernel.count(len(kept))) < D.shape[1] / 2:
                for rows in np.array_split(D, 1 + len(D) // 64):
                    np.putmask(rows, np.partition(rows, most - 1)[:, most - 1, None] < rows, np.inf)
            if not self.kernel.squared:
                np.sqrt(D, out=D)
        return distances

    def tune(
        self, distances: list[Array], rate: float = 1.0, steps: Sequence[float] = (2,)
    ) -> Trial:
        """Climb from `rate` to the best, by each factor of `steps`. The `distances` are spent."""
        distances = self._heard(distances)
        best = self._try(distances, (rate, _PRIORS, _FLOORS))
        least = 2e-4 * (self.shares @ self.constant)
        for step in steps:
            start = best
            for factor in step, 1 / step:
                for _ in range(10 if best is start else 0):
                    trial = self._try(distances, (best.kernel.rate * factor, _PRIORS, _FLOORS))
                    if trial.loss >= best.loss - least:
                        break
                    best = trial
        return best

    def forecast(self, distances: list[Array], kernel: Kernel) -> Array:
        """Return the forecasts under a given kernel. The `distances` are spent."""
        fixed = kernel.rate, np.array([kernel.prior]), np.array([kernel.floor])
        return self._try(self._heard(distances), fixed).forecasts

    def error(self, gains: Array) -> float:
        """Return the standard error, over the groups, of the mean of the points' `gains`."""
        sums = np.bincount(self.groups, self.shares * (gains - self.shares @ gains))
        return float(np.linalg.norm(sums) * np.sqrt(len(sums) / max(len(sums) - 1, 1)))

    def beats(self, losses: Array, others: Array, errors: float) -> bool:
        """Say whether `losses` are below `others` by so many standard errors."""
        return bool(self.shares @ (others - losses) > errors * self.error(others - losses) + 1e-9)

    def squared_errors(self, forecasts: Array, columns: slice = slice(None)) -> Array:
        """Return the mean, over each point's observations, of the squared error of its events."""
        errors = (forecasts - self.targets) ** 2 + self._within
        return errors[:, columns] @ self.scales[columns] ** 2

    def skill(self, trial: Trial, columns: slice = slice(None)) -> float:
        """Return the share of the overall distribution's squared error that the trial removes."""
        ours, plain = (self.squared_errors(f, columns) for f in (trial.forecasts, self.overall))
        return float(self.shares @ (plain - ours) / (self.shares @ plain + 1e-30))

    def trusted(self, trial: Trial) -> Trial:
        """Shrink the forecasts further, as far as their agreement could be luck."""
        said = (trial.forecasts - self.overall) * self.scales**2
        hits = np.sum(said * (self.targets - self.overall), axis=1)
        if self.grouped:  # A few groups fix their own spread poorly, and are seldom independent.
            error = self.error(hits) * (1 + 6 / (self.groups.max() + 1))
        else:
            within = np.sum(said**2 * self._within, axis=1) * (self.visits > 1)
            variances = (hits - self.shares @ hits) ** 2 + within
            error = np.sqrt(self.shares**2 @ (variances / np.maximum(self.visits, 1)))
        trust = _trust(self.shares @ hits, error)
        kernel = replace(trial.kernel, floor=1 - trust * (1 - trial.kernel.floor))
        forecasts = self.overall + trust * (trial.forecasts - self.overall)
        losses = self._losses(forecasts, np.ones((1, len(hits))))[0]
        return Trial(kernel, forecasts, losses, losses @ self.shares)

    def importances(
        self, metrics: Sequence[Metric], kernel: Kernel, rng: np.random.Generator
    ) -> Array:
        """Return the rise in loss when each column is shuffled, less what could be luck."""
        sources = self.held[0].sources
        fixed = kernel.rate, np.array([kernel.prior]), np.array([min(kernel.floor, 0.5)])
        folds = []
        for metric, held, known in zip(metrics, self.held, self.known):
            others = rng.choice(len(known), len(held), p=known.mass / known.mass.sum())
            folds.append((_measurer(metric, held, known), held.Z[:], known.Z[others]))

        def losses(column: int) -> Array:
            found = [measure(np.where(sources == column, other, Z)) for measure, Z, other in folds]
            return self._try(self._heard(found), fixed).losses

        plain, found = losses(-1), np.zeros(sources.max() + 1)
        for column in np.unique(sources):
            rises = losses(column) - plain
            rise = max(self.shares @ rises, 0)
            found[column] = rise * _trust(rise, 0.7 * self.error(rises))
        return found
