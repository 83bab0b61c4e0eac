"""Choosing the penalty, the columns, the dimension and the kernel's width on held-out cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from ..kernels.softmax import softmin_rows
from ..kernels.types import Array
from .cells import Cells
from .search import SHARE, MapSearch, Run, penalised, plain_start
from .smoothing import best_shrinkage, predict_cells

#: With fewer distinct states, too few could be held out to choose anything.
FEWEST_STATES = 12
#: With fewer than this, held-out scores are noisy, and serve only to catch a clear overfit.
_FEW_STATES = 100
#: The folds, and the steps and candidates of a fit to one of them.
_FOLDS, _STEPS, _HAND = 4, 20, 400
_PENALTIES = 4.0 ** np.arange(7)
#: The kernel's widths, as multiples of the fitted one, widest first.
_WIDTHS = 2 ** np.array([3, 2, 1.5, 1, 0.5, 0, -0.5, -1, -1.5, -2, -3, -4])
_AS_FITTED = 5
#: The width that stands for "every state is as near as any other".
_FLAT = 1e7
#: Observations for each entry of the map. With fewer, the columns are screened.
_PLENTY = 30

#: Fits a map to some cells, with a penalty, from the best of some starts.
Fit = Callable[[Cells, float, list[Array]], Array]


def _is_plentiful(cells: Cells) -> bool:
    return cells.observations >= _PLENTY * cells.Z.shape[1] ** 2


@dataclass
class Trial:
    """A map for each fold, all fitted with one `penalty`, and how they did on held-out cells."""

    penalty: float
    maps: list[Array]
    #: The share of the overall distribution's loss that they saved, by width and held-out unit.
    gains: Array

    @property
    def best(self) -> Array:
        """The gains at the best width."""
        return self.gains[self.gains.sum(axis=1).argmax()]


@dataclass
class Choice:
    """The final map, the runs that led to it, and what was chosen."""

    L: Array
    stages: list[Run]
    penalty: float
    width: float = 1.0
    gain: float = np.nan
    shrinkage: float | None = None


class HeldOut:
    """Cross-validation whose units are the groups, or else the states.

    The loss is the Brier score. If the classes are `ordered`, it is that of their cumulative
    chances, which is the ranked probability score.
    """

    def __init__(self, search: MapSearch, ordered: bool) -> None:
        self.search, self.ordered, sample = search, ordered, search.sample
        units = search.rng.permutation(len(sample)) if sample.groups is None else sample.groups
        units = np.unique(units, return_inverse=True)[1]
        fold = units * min(_FOLDS, units.max() + 1) // (units.max() + 1)
        # Of many independent states, one fold is enough.
        enough = sample.groups is None and len(sample) > 1000
        held = [np.flatnonzero(fold == f) for f in range(1 if enough else fold.max() + 1)]
        everything, rows = np.arange(len(sample)), np.concatenate(held)
        self.kept = [sample.take(np.delete(everything, fold_rows)) for fold_rows in held]
        self.held = [sample.take(fold_rows) for fold_rows in held]
        self.units = np.unique(units[rows], return_inverse=True)[1]
        self.mass = np.bincount(self.units, sample.visits[rows]) / sample.visits[rows].sum()
        self.overall = self._losses([np.zeros((1, sample.Z.shape[1]))] * len(held), _WIDTHS[:1])[0]

    def _events(self, cells: Cells) -> Array:
        return cells.shares.cumsum(axis=1) if self.ordered else cells.shares

    def _losses(self, maps: list[Array], widths: Array) -> Array:
        """Return the total loss of each unit, for each width."""
        found = []
        for kept, held, L in zip(self.kept, self.held, maps):
            D, offset = kept.distances(held, L), -np.log(kept.visits)
            said, happened = self._events(kept), self._events(held)
            losses = []
            for width in widths:
                P = D * width**-2
                P += offset
                softmin_rows(P)
                errors = (P @ said - happened) ** 2 + happened * (1 - happened)
                losses.append(held.visits * errors.sum(axis=1))
            found.append(losses)
        return np.array([np.bincount(self.units, row) for row in np.hstack(found)])

    def _leading(self, maps: list[Array], rank: int | None) -> list[Array]:
        return [kept.principal(L)[:rank] for kept, L in zip(self.kept, maps)]

    def score(self, penalty: float, maps: list[Array], rank: int | None) -> Trial:
        """Try the leading `rank` rows of each fold's map."""
        saved = self.overall - self._losses(self._leading(maps, rank), _WIDTHS)
        return Trial(penalty, maps, saved / max(self.overall.sum(), 1e-300))

    def spread(self, trial: Trial, rank: int) -> float:
        """Return how widely the leading rows of the trial's maps spread the states."""
        return float(
            np.mean([self.search.sample.spread(L) for L in self._leading(trial.maps, rank)])
        )

    def shrinkage(self, trial: Trial, rank: int, width: float) -> float:
        """Return how many observations the overall frequencies are worth on held-out cells."""
        folds = zip(self.kept, self.held, self._leading(trial.maps, rank))
        found = [predict_cells(kept, held, L / width) for kept, held, L in folds]
        predicted, size, _ = map(np.concatenate, zip(*found))
        counts = np.vstack([held.counts for held in self.held])
        overall = np.repeat([kept.overall for kept in self.kept], list(map(len, self.held)), axis=0)
        return best_shrinkage(counts, predicted, size, overall, np.inf)

    def error(self, gains: Array) -> float:
        """Return the standard error of the sum of the units' `gains`."""
        return float(np.std(gains - self.mass * gains.sum(), ddof=1) * np.sqrt(len(gains)))

    def beats(self, gains: Array, errors: float) -> bool:
        """Say whether the `gains` add up to more than this many standard errors."""
        return gains.sum() > errors * self.error(gains) + 1e-9

    def climb(self, fit: Fit, starts: list[list[Array]], rank: int | None) -> Trial:
        """Raise the penalty, each fit starting from the last, until that stops helping."""
        trials: list[Trial] = []
        for penalty in tqdm(_PENALTIES, desc="Held-out penalty", disable=not self.search.verbose):
            maps = [fit(kept, penalty, start) for kept, start in zip(self.kept, starts)]
            trials.append(self.score(penalty, maps, rank))
            best = max(trials, key=lambda trial: trial.best.sum())
            level = len(trials) > 1 and trials[-1].best.sum() < 1.002 * trials[-2].best.sum()
            if (level and self.beats(best.best, 3)) or max(np.vdot(L, L) for L in maps) < 1e-2:
                break
            starts = [[L] for L in maps]
        sample = self.search.sample
        if sample.groups is not None:
            return best
        # Few states make a noisy test, and if each was often visited, a map can hardly overfit.
        errors = 3 if len(sample) < _FEW_STATES and _is_plentiful(sample) else 1
        return best if self.beats(best.best - trials[0].best, errors) else trials[0]

    def fit_square(self, cells: Cells, penalty: float, starts: list[Array]) -> Array:
        """Fit a map. Columns that are zero in the first start stay so."""
        used = np.flatnonzero(starts[0].any(axis=0))
        objective = penalised(cells.columns(used).deal(self._hand), penalty)
        L = np.zeros_like(starts[0])
        L[:, used] = self.search.descend(objective, [s[:, used] for s in starts], _STEPS)[0]
        return L

    def fit_diagonal(self, cells: Cells, penalty: float, starts: list[Array]) -> Array:
        """Fit a weight for each column. The penalty is then a lasso on M, and zeroes most."""
        used = np.flatnonzero(abs(starts[0].diagonal()) >= 1e-3 * abs(starts[0]).max())
        objective = penalised(cells.columns(used).deal(self._hand), penalty)

        def on_diagonal(weights: Array) -> tuple[float, Array]:
            loss, gradient = objective(np.diag(weights))
            return loss, gradient.diagonal().copy()

        L = np.zeros_like(starts[0])
        L[used, used] = self.search.descend(on_diagonal, [starts[0][used, used]], _STEPS)[0]
        return L

    @property
    def _hand(self) -> int:
        return min(_HAND, self.search.max_states // 2)


def as_given(search: MapSearch, rank: int | None, penalty: float) -> Choice:
    """Fit the map with this `penalty`, holding nothing out."""
    stages = search.explore(penalty, rank)
    if search.many:
        stages.append(search.refine(stages[-1][0], penalty))
    return Choice(search.cells.principal(stages[-1][0]), stages, penalty)


def tune(search: MapSearch, rank: int | None, ordered: bool) -> Choice:
    """Make the choices on held-out cells, then fit the map to all of them."""
    held = HeldOut(search, ordered)
    trial, start = _choose_penalty_and_columns(held, rank)
    # The best of many trials is lucky, and groups in time are seldom quite independent.
    informative = held.beats(trial.best, 1.5 if search.sample.groups is None else 2.5)
    few = search.cells.states.max() < _FEW_STATES and trial.penalty == 1 and start.any(axis=0).all()
    if informative and few and not held.beats(trial.best - trial.gains[_AS_FITTED], 3):
        return replace(as_given(search, rank, 1.0), gain=trial.gains[_AS_FITTED].sum())
    if rank is None:
        trial, rank = _choose_dimension(held, trial) if informative else (trial, 1)
    width = _WIDTHS[trial.gains.sum(axis=1).argmax()]
    spread = held.spread(trial, rank) / width if informative else 1 / _FLAT
    # Rows of one group are worth less than their number, which only held-out groups can show.
    shrinkage = None if search.sample.groups is None else held.shrinkage(trial, rank, width)
    used = np.flatnonzero(start.any(axis=0))
    sample, search.cells = search.sample.columns(used), search.cells.columns(used)
    objective = penalised(search.deal(sample), trial.penalty)
    leading = sample.principal(start[:, used])[:rank]
    stages = [search.descend(objective, [leading], 0 if informative else _STEPS)]
    width = sample.spread(stages[-1][0]) / spread
    fitted = stages[-1][0] / width
    if search.many and informative:
        stages.append(search.refine(stages[-1][0], trial.penalty, 1 / width))
        fitted = stages[-1][0]
    L = np.zeros((len(fitted), start.shape[1]))
    L[:, used] = search.cells.principal(fitted)
    if not informative:
        return Choice(L, stages, trial.penalty, np.inf, 0.0)
    return Choice(L, stages, trial.penalty, width, trial.best.sum(), shrinkage)


def _choose_penalty_and_columns(held: HeldOut, rank: int | None) -> tuple[Trial, Array]:
    """Return the best trial, with all columns or with some, and a start for the final fit."""
    sample, n_folds = held.search.sample, len(held.kept)
    d = sample.Z.shape[1]
    trial = held.climb(held.fit_square, [held.search.starts(plain_start(d))] * n_folds, rank)
    if 1 < d <= 4 and held.search.n_init > 1 and not held.beats(trial.best, 3):
        # A fine pattern is found only from near its own direction, so try single rows.
        rows = [held.search.starts(np.ones((1, d))) for _ in held.kept]
        thin = held.climb(held.fit_square, rows, rank)
        if held.beats(thin.best - trial.best, 3):
            trial = replace(thin, maps=[np.pad(L, ((0, d - 1), (0, 0))) for L in thin.maps])
    if d > 4 and not _is_plentiful(sample):
        screen = held.climb(held.fit_diagonal, [[plain_start(d)]] * n_folds, None)
        if held.beats(screen.best, 1.5):
            some = held.climb(held.fit_square, [[_selected(L)] for L in screen.maps], rank)
            if held.beats(some.best - trial.best, 1):
                weights = np.sqrt(np.mean(np.square(screen.maps), axis=0))
                start = _selected(held.fit_diagonal(sample, screen.penalty, [weights]))
                return some, held.fit_square(sample, some.penalty, [start])
    return trial, held.fit_square(sample, trial.penalty, trial.maps)


def _selected(diagonal: Array) -> Array:
    """Return a start that has only the columns to which a diagonal map gave weight."""
    weights = abs(diagonal.diagonal())
    used = weights >= weights.max() / 4
    start = np.zeros((used.sum(), len(used)))
    start[:, used] = plain_start(used.sum())
    return start


def _choose_dimension(held: HeldOut, square: Trial) -> tuple[Trial, int]:
    """Return the fewest leading rows that do about as well as all, and their trial."""
    for rank in range(1, max(map(len, square.maps)) + 1):
        thin = held.score(square.penalty, square.maps, rank)
        lost = square.best - thin.best
        if lost.sum() <= SHARE * square.best.sum() + 0.5 * held.error(lost):
            break
    return thin, rank
