"""How unlike the training rows a query is, measured before the map, which discards that."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..kernels.blocks import map_items, map_rows
from ..kernels.search import Index
from ..kernels.types import Array
from .cases import Cases
from .censoring import from_each_on
from .combinations import Combinations
from .description import Unusual
from .known_values import ROUNDING, KnownValues
from .observations import Observations

#: A row whose familiarity is at most this is unusual.
LEVEL = 0.02
#: A held-out row lacks some neighbours, so it seems too unusual. With ten folds, 45% of
#: new rows score .5 or less.
_FOLDS = 20
#: Bounds on the time: the states that are searched and held out, the columns in combinations, and
#: the cells with whose values a fold is compared.
_MOST_STATES, _MOST_COLUMNS, _MOST_CELLS = 8192, 100, 2**22
#: The queries that are scored at once, which bounds the memory.
_BLOCK = 4096
#: A time is far at one range from the training times if it alone matters, and at most at ten.
_LEAST_IMPORTANCE = 0.1


class _Folds(NamedTuple):
    """Some training states in random order, and how their rows are shared among the folds."""

    cells: Array
    #: Each state's number of rows in each fold.
    held: Array
    #: Its number of rows without each fold in turn, and last with all.
    kept: Array


class _Reference(NamedTuple):
    """What a row is compared with: the training rows without a `fold`, or all if that is -1."""

    values: KnownValues
    combinations: Combinations
    search: Index
    fold: int


class _PValues:
    """Gives the share of some held-out rows whose score is at least as large as a given one."""

    def __init__(self, scores: Array, counts: Array) -> None:
        order = np.argsort(scores)
        totals = from_each_on(counts[order])
        self.scores, self.shares = scores[order], totals / totals[0]

    def __call__(self, scores: Array) -> Array:
        return self.shares[self.scores.searchsorted(scores)]


def _draw_folds(seen: Observations) -> _Folds:
    """Share the rows among folds: by adjacent groups if they have groups, or else at random."""
    rng, cells = np.random.default_rng(0), seen.cells()
    n_states, width = cells.shape
    drawn = rng.permutation(n_states)[: max(_MOST_STATES, _MOST_CELLS // width)]
    last_group = seen.groups.max()
    if 0 <= seen.groups.min() < last_group:
        folds = seen.groups * _FOLDS // (last_group + 1)
        held = csr_array((seen.counts, (seen.state, folds)))[drawn].toarray()
    else:
        n_rows = np.ceil(seen.state_counts[drawn]).astype(int)
        held = rng.multinomial(n_rows, np.full(_FOLDS, 1 / _FOLDS))
    (used,) = held[:_MOST_STATES].any(axis=0).nonzero()
    held = held[:, np.resize(used, max(used.size, 2))]  # A single fold is compared with itself.
    total = held.sum(axis=1, keepdims=True)
    return _Folds(cells[drawn], held, np.hstack([total - held, total]))


class Familiarity:
    """Conformal p-values. Each fold of the training rows is scored against the other folds.

    A row has four scores: those of its most unusual number, its most unusual category and its
    rarest value given the others, and its distance to the nearest state. Its nonconformity is minus
    the least of their four p-values.
    """

    def __init__(self, cases: Cases, importances: Array) -> None:
        encoder = self.encoder = cases.encoder
        kinds = encoder.kinds
        is_time = (kinds == "date") | (encoder.places == encoder.time)
        self.is_measured = ~is_time[encoder.sources]
        spans = 1 / importances.clip(_LEAST_IMPORTANCE)
        known_values = partial(KnownValues, kinds == "category", is_time, spans)

        drawn = _draw_folds(cases.seen)
        cells, held, kept = (field[:_MOST_STATES] for field in drawn)
        self.points = self._points(cells)
        ranked = np.argsort(-importances, kind="stable")
        columns = ranked[~is_time[ranked]][:_MOST_COLUMNS]
        # The even folds are scored by trees that were grown on the odd ones, and the reverse.
        halves = held[:, 1::2], held[:, ::2]
        trees = [Combinations(cells, columns, half.sum(axis=1), kept) for half in halves]
        values, index = known_values(cases.seen.states), Index(self.points)
        self.reference = _Reference(values, trees[0], index, -1)

        def score_fold(fold: int, is_held: Array, is_kept: Array) -> Array:
            values = known_values(drawn.cells[is_kept])
            index = Index(self.points[is_kept[:_MOST_STATES]])
            return self._scores(cells[is_held], _Reference(values, trees[fold % 2], index, fold))

        is_held: Any = held.T > 0
        is_kept: Any = drawn.kept.T > 0
        scores = np.hstack(map_items(score_fold, range(len(is_held)), is_held, is_kept))
        counts = held.T[is_held]
        self.by_score = [_PValues(each, counts) for each in scores]
        self.by_row = _PValues(self._nonconformity(scores), counts)

    def _points(self, cells: Array) -> Array:
        return np.arcsinh(self.encoder(cells)) * self.is_measured

    def _column_scores(self, cells: Array, reference: _Reference) -> tuple[Array, ...]:
        """Score each cell as a number, as a category, and in combination."""
        return *reference.values(cells), reference.combinations(cells, reference.fold)

    def _scores(self, cells: Array, reference: _Reference) -> Array:
        """Return the four scores, with a column for each row."""
        worst = [scores.max(axis=1) for scores in self._column_scores(cells, reference)]
        distances, _ = reference.search.nearest(self._points(cells), 1)
        return np.vstack([*worst, np.maximum(distances.T, ROUNDING)])

    def _nonconformity(self, scores: Array) -> Array:
        return -np.min([p_values(each) for p_values, each in zip(self.by_score, scores)], axis=0)

    def _familiarity(self, cells: Array) -> Array:
        return self.by_row(self._nonconformity(self._scores(cells, self.reference)))

    def __call__(self, cells: Array) -> Array:
        return map_rows(self._familiarity, cells, _BLOCK)

    def _flagged(self, p_values: _PValues, scores: Array) -> Array:
        """Return the columns whose score alone would flag their one row, worst first."""
        (worst,) = np.argsort(-scores, kind="stable")
        return worst[self.by_row(-p_values(scores[0, worst])) <= LEVEL]

    def reasons(self, cells: Array) -> list[Unusual]:
        """Return the columns that make one row unusual, worst first, each with its reason."""
        names = self.encoder.names
        if self._familiarity(cells) > LEVEL:
            return []
        scores = self._column_scores(cells, self.reference)
        numbers, categories, in_combination = map(self._flagged, self.by_score, scores)
        found = {c: Unusual(names[c], "value") for c in (*numbers, *categories)}
        for c in in_combination:
            partner = self.reference.combinations.partner(cells, c)
            if not found.keys() & {c, partner}:
                name, other = names[c], names[partner]
                found |= {
                    c: Unusual(name, "combination", other),
                    partner: Unusual(other, "partner"),
                }
        if found:
            return [*found.values()]
        point = self._points(cells)
        (steps,) = point - self.points[self.reference.search.closest(point)]
        farthest = np.bincount(self.encoder.sources, steps**2).argmax()
        return [Unusual(names[farthest], "distance")]
