"""Choosing stochastic NCA's features, penalty and rank on held-out points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.metrics import LinearMetric
from ..forecast import tuned
from ..forecast.sample import Sample
from ..forecast.search import climb
from ..forecast.validation import Trial, Validation
from ..kernels.blocks import map_items, together
from ..kernels.types import Array
from .directions import linear_directions, strongest_columns
from .objective import Map, MapFitter, ranks

#: The numbers of strongest columns that are tried on their own.
_COLUMN_COUNTS = 1, 2, 4, 8, 16
#: The most columns that a diagonal map selects among.
_MOST_COLUMNS = 128
#: The share of the plain start that a random start keeps, so that every direction can grow.
_PLAIN_SHARE = 0.05


class Candidate(NamedTuple):
    """A map for each fold, all fitted with one `penalty`, and how they did on held-out points."""

    penalty: float
    maps: list[Map]
    #: The leading rows of each map that were tried, or None for all, and the metrics they make.
    rank: int | None
    metrics: list[LinearMetric]
    trial: Trial
    loss: float


def plain_start(basis: Array) -> Map:
    """Return the multiple of the identity from which a square map starts."""
    d = len(basis)
    return Map(basis, np.eye(d) * 2 / np.sqrt(d))


def first_good(validation: Validation, trials: list[Trial]) -> int:
    """Return the place of the first trial that is within one standard error of the best.

    Between nearly equal forecasts that error is tiny, so the usual tolerance is allowed too.
    """
    best = min(trials, key=lambda trial: trial.loss)
    best = replace(best, loss=best.loss * (1 + tuned.TOLERANCE))
    return [validation.beats(best, trial) for trial in trials].index(False)


@dataclass
class MapSearch:
    """Fits to the `train` points of each fold of a `validation`."""

    validation: Validation
    train: list[Sample]
    fitter: MapFitter
    penalties: Sequence[float]
    #: For each fold, a random direction for each start but the first.
    random_directions: list[Array]

    @property
    def is_tuned(self) -> bool:
        """Whether the held-out points make the choices, and set the kernel's rate."""
        return len(self.penalties) > 1

    def choose(self, rank: int | None) -> Candidate:
        """Choose the features and the penalty, and then the rank unless it is given."""
        square = self.choose_features() if self.is_tuned else self.on_all_features()
        if self.is_tuned and not rank:
            return self.choose_rank(square)
        return self.score(square.penalty, square.maps, rank)

    def score(
        self, penalty: float, maps: list[Map], rank: int | None = None, rate: float = 0.0
    ) -> Candidate:
        """Try the leading `rank` rows of each fold's map, at this `rate` or else at the best."""
        thin = [each.leading(points, rank) for each, points in zip(maps, self.train)]
        metrics = [LinearMetric(each.L) for each in thin]
        step = 2 if self.is_tuned and not rate else 1
        trial = self.validation.tune(self.validation.measure(metrics), rate or 1.0, step)
        return Candidate(penalty, maps, rank, metrics, trial, trial.loss)

    def choose_penalty(self, fit: Callable[..., Map], maps: list[Map], slack: float) -> Candidate:
        """Raise the penalty, each fit starting from the last, until that stops helping."""

        def with_penalty(penalty: float) -> Candidate:
            nonlocal maps
            maps = map_items(lambda points, start: fit(points, penalty, start), self.train, maps)
            return self.score(penalty, maps)

        return climb(with_penalty, self.penalties, slack=slack)[1]

    def square_maps(self, starts: list[Map]) -> Candidate:
        """Fit a square map to each fold. A stronger penalty must gain something."""
        return self.choose_penalty(self.fitter.full, starts, -tuned.TOLERANCE)

    def on_all_features(self) -> Candidate:
        """Return the best maps of the features as they are.

        A fine pattern is found only from near its own direction. So each start but the first is
        long in one random direction, and short in the others.
        """

        def best_start(points: Sample, directions: Array) -> Map:
            plain = plain_start(np.eye(points.Z.shape[1]))
            starts = [plain]
            for v in directions:
                long = tuned.START_LENGTH * np.outer(v, v) / (v @ v)
                starts.append(Map(plain.basis, long + _PLAIN_SHARE * plain.weights))
            return self.fitter.best_start(points, self.penalties[0], starts)

        return self.square_maps(map_items(best_start, self.train, self.random_directions))

    def on_strongest_columns(self) -> Candidate:
        """Return the best maps of the one, two, four or more columns that tell most alone."""
        penalty = self.penalties[0]

        def with_columns(count: int) -> Candidate:
            def fit(points: Sample) -> Map:
                start = plain_start(strongest_columns(points, count))
                return self.fitter.full(points, penalty, start)

            return self.score(penalty, map_items(fit, self.train))

        return climb(with_columns, _COLUMN_COUNTS, slack=-tuned.TOLERANCE)[1]

    def on_selected_features(self, directions: list[Array]) -> Candidate:
        """Return the best maps of those features and `directions` that a diagonal map keeps."""

        def start(points: Sample, linear: Array) -> Map:
            return plain_start(np.vstack([linear, strongest_columns(points, _MOST_COLUMNS)]))

        starts = map_items(start, self.train, directions)
        diagonal = self.choose_penalty(self.fitter.diagonal, starts, tuned.TOLERANCE)
        selected = [plain_start(each.basis[: tuned.MOST_FEATURES]) for each in diagonal.maps]
        return self.square_maps(selected)

    def choose_features(self) -> Candidate:
        """Try several sets of features, and keep the first that is about the best.

        Few features come first, since one that adds nothing on held-out rows can still mislead on
        later ones. All are tried only if there are few.
        """
        *directions, _ = linear_directions(self.train, self.validation.held)
        n_directions, n_features = directions[0].shape
        selected = partial(self.on_selected_features, directions)
        linear = []
        if n_directions:
            linear = [partial(self.square_maps, [plain_start(each) for each in directions])]
        if n_features > tuned.MOST_FEATURES:
            candidates = together(self.on_strongest_columns, *linear, selected)
        else:
            candidates = together(selected, self.on_all_features, *linear)
        return candidates[first_good(self.validation, [each.trial for each in candidates])]

    def choose_rank(self, square: Candidate) -> Candidate:
        """Keep the fewest leading rows that do about as well as all, with the same kernel.

        A narrower one could tell a grid's states apart along one row, which fails off the grid.
        """
        most = max(len(each.weights) for each in square.maps)

        def with_rank(rank: int) -> Candidate:
            thin = self.score(square.penalty, square.maps, rank, square.trial.kernel.rate)
            noise = self.validation.error(thin.trial.losses - square.trial.losses)
            return thin._replace(loss=thin.loss - noise)

        return climb(with_rank, ranks(most), slack=tuned.TOLERANCE)[1]
