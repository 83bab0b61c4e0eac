"""Training a network for each fold by mini-batches, for as long as the held-out loss falls."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from tqdm import tqdm

from ..forecast import tuned
from ..forecast.sample import Fold, Sample
from ..forecast.search import climb
from ..forecast.validation import Validation
from ..kernels.batch import add_group_penalty
from ..kernels.blocks import map_items
from ..kernels.types import Array
from .blend import Blend
from .descent import Adam
from .network import Encoding, Network, NetworkMetric
from .objectives import log_score, neighbour_loss, squared_score

#: Dropping idle columns takes about this many steps, so the search starts there.
_FIRST_STEPS = 100
#: The batches that a draw is cut into. With 1, Letter's accuracy fell from .978 to .969, and the
#: RMSE on a log of batch jobs rose from 7.2 to 7.9, as a mean of four seeds.
_MOST_PARTS = 8
#: Up to this many features in all, a fold's points are encoded once and not for each batch.
_MOST_ENCODED = 2**22
#: With more classes, a row's target is its class's number, which is quicker than a column for each.
_MOST_COLUMNS = 32


def random_start(encoding: Encoding, k: int, n_hidden: int, rng: np.random.Generator) -> Network:
    """Return a network near to a random projection of the columns, and so to Euclidean distance."""
    p = len(encoding.means)
    d = p - len(encoding.columns)
    projection = rng.normal(0, 3 / np.sqrt(d * k), (d, k))
    return Network(
        linear=np.pad(projection, [(0, p - d), (0, 0)]),
        first=rng.normal(0, 2 / np.sqrt(p), (p, n_hidden)),
        bias=np.zeros(n_hidden),
        second=rng.normal(0, 0.1 / np.sqrt(n_hidden + 1), (n_hidden, k)),
    )


def near_parts(E: Array, n_cuts: int, rng: np.random.Generator) -> Array:
    """Halve the points `E` so many times; return each part's row numbers, as the rows of a matrix.

    Each cut is across a random direction, which is likely to be one of large spread.
    """
    parts = np.arange(len(E) - len(E) % 2**n_cuts)[None]
    for _ in range(n_cuts):
        points = E[parts]
        mixture = rng.standard_normal(parts.shape, np.float32)
        mixture -= mixture.mean(axis=1, keepdims=True)  # As if the points were centred.
        directions = mixture[:, None] @ points
        order = np.argsort(np.vecdot(points, directions))
        parts = np.take_along_axis(parts, order, axis=1).reshape(2 * len(parts), -1)
    return parts


def _batches(
    points: Sample, positions: Array, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Yield points and their mass: at first at random, and then by their latest `positions`.

    Random batches find the broad shape of the map. The detail needs near neighbours, which a
    larger draw has. Cut into parts of near points, it costs no more for each step.
    """
    yield from islice(points.batches(tuned.BATCH_SIZE, rng), tuned.HALVING_STEPS)
    n_cuts = int(np.log2(np.clip(len(points) / tuned.BATCH_SIZE, 1, _MOST_PARTS)))
    for rows, mass in points.batches(tuned.BATCH_SIZE * 2**n_cuts, rng):
        parts = near_parts(positions[rows], n_cuts, rng)
        yield from zip(rows[parts], mass[parts])


class Trainer:
    """A network being trained on some `points`. It is kept as it stands at each checkpoint."""

    def __init__(
        self, points: Sample, start: NetworkMetric, checkpoints: list[int], rng: np.random.Generator
    ) -> None:
        self.points, self.encoding, self.checkpoints = points, start.encoding, checkpoints
        #: Where each point was embedded when it was last in a batch.
        self.positions = np.zeros((len(points), start.width), np.float32)
        self.batches = _batches(points, self.positions, rng)
        self.sources = self.encoding.sources
        self.penalty = tuned.SPARSITY * np.sqrt(points.Z.shape[1] / len(points))
        self.adam = Adam(start.network.flatten(), tuned.LEARNING_RATE, tuned.WEIGHT_DECAY)
        self.network = start.network.over(self.adam.values)
        self.targets = points.scaled_targets.astype(np.float32)
        self.exclusions = points.exclusions.astype(np.int32)
        # The floor under a chance bounds the loss of a wrong label, and is lower for a rare class.
        floors = np.clip(0.03 * points.overall, 1e-9, 1e-3).astype(np.float32)
        if len(floors) > _MOST_COLUMNS and (self.targets.max(axis=1) == 1).all():
            self.targets, floors = self.targets.argmax(axis=1), floors.min()
        self.score = partial(log_score, floor=floors) if points.scales is None else squared_score
        is_small = len(points) * len(self.sources) <= _MOST_ENCODED
        self.encoded = self.encoding(points.Z[:], np.float32) if is_small else None
        self.losses: list[float] = []
        self.maps: dict[int, NetworkMetric] = {}

    def map_after(self, checkpoint: int) -> NetworkMetric:
        """Return the averaged map after so many steps, in float32; train on if need be."""
        while checkpoint not in self.maps:
            self._step(*next(self.batches))
            if self.adam.steps in self.checkpoints:
                average = self.network.over(self.adam.average.copy())
                self.maps[self.adam.steps] = NetworkMetric(self.encoding, average)
        return self.maps[checkpoint]

    def _step(self, batch: Array, mass: Array) -> None:
        if self.encoded is None:
            F = self.encoding(self.points.Z[batch], np.float32)
        else:
            F = self.encoded.take(batch, axis=0)
        E, hidden = self.network.forward(F)
        self.positions[batch] = E
        weights = np.maximum(mass / mass.max(), 1e-9, dtype=np.float32)
        targets = self.targets.take(batch, axis=0)
        groups = self.exclusions[batch]
        loss, slopes = neighbour_loss(E, targets, weights, groups, self.score, len(batch))
        gradient = self.network.backward(F, hidden, slopes)
        self._add_penalty(gradient, loss)
        self.adam.rate = tuned.LEARNING_RATE / (1 + self.adam.steps / tuned.HALVING_STEPS)
        self.adam.step(gradient.flatten())
        self.losses.append(loss)

    def _add_penalty(self, gradient: Network, loss: float) -> None:
        """Add the group lasso, in proportion to the `loss`, which is small if a class is rare."""
        weights = self.network.linear, self.network.first
        gradients = gradient.linear, gradient.first
        squares = np.zeros_like(self.encoding.means)
        add_group_penalty(weights, gradients, self.sources, self.penalty * loss, squares)


def _checkpoints(n_points: int, max_iter: int) -> list[int]:
    """Return the steps at which the networks are scored, each twice the one before."""
    checkpoints = [min(max_iter, n_points, round(tuned.STEPS * np.sqrt(n_points)))]
    while checkpoints[0] >= _FIRST_STEPS / 2:
        checkpoints.insert(0, checkpoints[0] // 2)
    return checkpoints


def train_networks(
    validation: Validation,
    starts: list[NetworkMetric],
    max_iter: int,
    title: str | None,
    rng: np.random.Generator,
) -> tuple[Blend, Array, int]:
    """Train each fold's network from its start, all equally long, with a progress bar's `title`.

    Return the networks at their best step, the mean losses up to it, and the steps taken.
    """
    folds = validation.folds
    checkpoints = _checkpoints(len(folds[0].train) + len(folds[0].held), max_iter)

    def trainer(fold: Fold, start: NetworkMetric, rng: np.random.Generator) -> Trainer:
        return Trainer(fold.train, start, checkpoints, rng)

    trainers = map_items(trainer, folds, starts, rng.spawn(len(folds)))
    blends: dict[int, Blend] = {}
    rate = 1.0

    def score(steps: int) -> Blend:
        nonlocal rate
        networks = map_items(lambda each: each.map_after(steps), trainers)
        blends[steps] = Blend.of(validation, networks, rate)
        rate = blends[steps].trial.kernel.rate
        bar.update(max(blends) - bar.n)
        return blends[steps]

    with tqdm(total=checkpoints[-1], desc=title, unit="step", disable=title is None) as bar:
        climb(score, checkpoints, min(2, len(checkpoints) - 1), slack=-tuned.CLEAR_GAIN)
        bar.total = max(blends)
    best = min(blends, key=lambda steps: blends[steps].loss)
    losses = np.mean([each.losses[:best] for each in trainers], axis=0)
    return blends[best], losses, max(blends)
