"""What a forecaster keeps of its training rows, and what each of them weighs."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import gmean

from ..inputs.labels import distinct_labels, read_target, read_weights
from ..inputs.parts import cached, part
from ..inputs.raw import join_texts
from ..inputs.rows import distinct_rows
from ..kernels.types import Array
from . import tuned
from .censoring import read_censored
from .extremes import are_outlying, capped_weights

#: Keeps a divisor or a logarithm's argument from being zero.
TINY = 1e-30
#: Equal states may differ in the last bits of a float64: they are rounded to a multiple of this.
_LAST_BITS = 2**8
#: The relative error of a weight that was rounded to float32, with room to spare.
_FLOAT32_ERROR = 1e-6


def distinct_states(cells: Array) -> tuple[Array, Array]:
    """Return the sorted distinct rows, but for the last digits, and each row's place among them."""
    has_gaps = np.isnan(cells.min())
    keys = np.fmin(cells, np.inf) if has_gaps else cells  # A gap becomes infinity, and sorts last.
    if cells.dtype == float:
        keys = ((keys.view(np.int64) + _LAST_BITS // 2) & -_LAST_BITS).view(float)
    first, state = distinct_rows(keys)
    return cells[first], state


def _compact(values: Array) -> Array:
    """Return the values; if all are equal, as a view of one number, which takes no memory."""
    return values if np.ptp(values) else np.broadcast_to(values[0], values.shape)


def _index(X: Any) -> Array | None:
    """Return a pandas frame's index, unless it only numbers the rows."""
    if not hasattr(X, "iloc") or np.array_equal(X.index, np.arange(len(X))):
        return None
    labels = np.asarray(X.index)
    return labels.copy() if labels.dtype.kind in "biufMm" else np.array(list(map(str, labels)))


def name_of(y: Any) -> str | None:
    """Return the name of the user's outcome, if it is a series that has one."""
    name = getattr(y, "name", None)
    return None if name in (None, "") else str(name)


@part("cases")
class Observations:
    """The rows of positive weight, in the user's order. Equal rows share a *state*."""

    #: The distinct rows of cells, sorted.
    states: Array
    #: The distinct outcomes, sorted, and whether they are numbers and not classes.
    levels: Array
    numeric: bool
    #: Each observation's place in `states` and `levels`, and among the user's `n_rows` rows.
    state: Array
    level: Array
    rows: Array
    n_rows: int
    #: Its importance, and how many observations it stands for.
    weights: Array
    counts: Array
    censored: Array
    #: Its group, as a place in `group_names`, or -1.
    groups: Array
    group_names: tuple[str, ...] = ()
    #: The user's label for each of their rows, if they have any.
    index: Array | None = None
    #: Whether every class is to have the same total importance.
    balanced: bool = False
    #: The outcome's name, if the user's `y` had one.
    name: str | None = None
    #: By column, each observation's identifier or free text, to be shown.
    texts: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        X: Any,
        cells: Array,
        y: Array,
        numeric: bool,
        sample_weight: Any = None,
        counts: Any = None,
        groups: Any = None,
        censored: Any = None,
    ) -> Self:
        """Check the user's arguments, given the `cells` of their `X`, and `y` that is checked."""
        n = len(y)
        weights = read_weights(sample_weight, n)
        counts = read_weights(counts, n, "counts")
        rows = np.flatnonzero(np.logical_and(weights, counts))
        n_kept = len(rows)
        if not n_kept:
            raise ValueError("Every row has a weight or a count of zero.")
        states, state = distinct_states(cells if n_kept == n else cells[rows])
        levels, level = distinct_labels(y[rows])
        names: Any = ()
        numbers = np.full_like(rows, -1)
        if groups is not None:
            names, numbers = distinct_labels(read_target(groups, n, "groups")[rows])
        return cls(
            states=states,
            levels=levels,
            numeric=numeric,
            state=state,
            level=level,
            rows=rows,
            n_rows=n,
            weights=_compact(weights[rows]),
            counts=_compact(counts[rows]),
            censored=read_censored(censored, n)[rows],
            groups=_compact(numbers),
            group_names=tuple(map(str, names)),
            index=_index(X),
        )

    def with_levels(self, more: Array) -> Self:
        """Return the observations with these outcomes among their `levels` too."""
        before, now = type(self.levels.item(0)), type(more.item(0))
        if before is not now and not {before, now} <= {bool, int, float}:
            raise ValueError(f"y held {before.__name__} before, and now {now.__name__}.")
        levels, place = distinct_labels(np.concatenate([self.levels, more]))
        return replace(self, levels=levels, level=place[self.level])

    def followed_by(self, new: Self) -> tuple[Self, Array]:
        """Return these rows and then the `new` ones, and where the states of both went."""
        old, new = self.with_levels(new.levels), new.with_levels(self.levels)
        states, place = old._states_with(new.states)
        names = dict.fromkeys(old.group_names + new.group_names)
        numbers = {name: number for number, name in enumerate(names)}
        groups = np.array([*map(numbers.get, new.group_names), -1])[new.groups]
        joined = replace(
            old,
            states=states,
            state=place[np.append(old.state, self.n_states + new.state)],
            rows=np.append(old.rows, old.n_rows + new.rows),
            n_rows=old.n_rows + new.n_rows,
            level=np.append(old.level, new.level),
            weights=np.append(old.weights, new.weights),
            counts=np.append(old.counts, new.counts),
            censored=np.append(old.censored, new.censored),
            groups=np.append(old.groups, groups),
            group_names=tuple(names),
            index=_joined_index(old, new),
            texts=join_texts(old.texts, old.n_observations, new.texts, new.n_observations),
        )
        return joined, place

    def _states_with(self, more: Array) -> tuple[Array, Array]:
        """Return the distinct rows of `states` and `more`, and the place of each of those."""
        both = np.vstack([self.states, more])
        if more.dtype != self.states.dtype:  # A new row is then a known one if float32 says so.
            _, keys = distinct_states(both.astype(np.float32))
            _, first = np.unique(keys, return_index=True)
            added = slice(self.n_states, None)
            both[added] = both[first[keys[added]]]
        return distinct_states(both)

    def _importance(self) -> Array:
        """Return the weights with a mean of 1. Within a class, a few cannot drown the others."""
        weights = self.weights / self.weights.max()
        if weights.min() < 1:
            rounded = weights.astype(np.float32)  # So that their unit cannot matter.
            strata = 0 * self.level if self.numeric else self.level
            weights = capped_weights(np.maximum(rounded, TINY, dtype=float), strata)
        if self.balanced:
            weights = weights / np.bincount(self.level, weights * self.counts)[self.level]
        return weights / np.average(weights, weights=self.counts)

    @property
    def n_observations(self) -> int:
        """The number of rows of positive weight."""
        return len(self.rows)

    @property
    def n_states(self) -> int:
        """The number of distinct rows."""
        return len(self.visits)  # Some files of format 2 have no `states`.

    @property
    def n_levels(self) -> int:
        """The number of distinct outcomes."""
        return len(self.levels)

    @property
    def total_count(self) -> float:
        """How many observations all the rows stand for."""
        return float(self.counts.sum())

    @property
    def mass(self) -> Array:
        """Each observation's importance times its count."""
        return cached(self, "mass", lambda: self._importance() * self.counts)

    @property
    def is_plain(self) -> bool:
        """Whether the `overall` distribution is that of the weights as the user stated them."""

        def compare() -> bool:
            stated = self.weights * self.counts
            return np.allclose(self.overall, stated / stated.sum(), rtol=_FLOAT32_ERROR, atol=0)

        return cached(self, "is plain", compare)

    @property
    def overall(self) -> Array:
        """Each observation's share of the overall distribution. An outlier has none."""
        mass = self.mass * ~self.is_outlier
        return mass / mass.sum()

    @property
    def level_shares(self) -> Array:
        """Each of the `levels`' share of the overall distribution."""
        return np.bincount(self.level, self.overall, self.n_levels)

    @property
    def outcomes(self) -> Array:
        """Each observation's outcome."""
        return self.levels[self.level]

    def cells(self) -> Array:
        """Return the `states`. A model from a file that did not hold them raises an error."""
        return self.states

    def cells_of(self, observations: Any) -> Array:
        """Return the cells of some `observations`."""
        return self.states[self.state[observations]]

    def table(self, owner: Array) -> csr_array:
        """Add up the mass by `owner` and outcome. A number has two columns: known, and censored."""
        width = 1 + self.numeric
        column = width * self.level + self.censored
        shape = owner.max() + 1, width * self.n_levels
        return csr_array((self.mass, (owner, column)), shape)

    @property
    def state_table(self) -> csr_array:
        """The `table` with a row for each state."""
        return self.table(self.state)

    def evidence(self, owner: Array) -> Array:
        """Return, by `owner`, the effective number of observations (Kish's)."""
        squares = self.mass**2 / np.maximum(self.counts, TINY)
        return np.bincount(owner, self.mass) ** 2 / np.bincount(owner, squares)

    @property
    def visits(self) -> Array:
        """The `evidence` of each state."""
        return cached(self, "visits", lambda: self.evidence(self.state))

    @property
    def has_repeats(self) -> bool:
        """Whether any state was visited more than once."""
        return self.visits.max() > 1 + _FLOAT32_ERROR

    @property
    def state_counts(self) -> Array:
        """How many observations each state stands for."""
        return np.bincount(self.state, self.counts)

    @property
    def damping(self) -> Array:
        """The factors that hold each state's count to ten times the counts' geometric mean."""
        counts = self.state_counts
        return np.minimum(1, tuned.EXTREME * gmean(counts) / counts)

    @property
    def outlying(self) -> Array:
        """Which `levels` are outliers. No class is."""

        def find() -> Array:
            if self.numeric:
                return are_outlying(self.levels, np.bincount(self.level, self.counts))
            return np.zeros_like(self.levels, bool)

        return cached(self, "outlying", find)

    @property
    def is_outlier(self) -> Array:
        """Whether each observation's outcome is `outlying`."""
        return self.outlying[self.level]

    @property
    def usual_range(self) -> Array:
        """The least and the largest outcome that are not `outlying`."""
        return self.levels[~self.outlying][[0, -1]]


def _joined_index(old: Observations, new: Observations) -> Array | None:
    """Return the labels of the `old` rows and then the `new`; as text if their kinds differ."""
    if old.index is None and new.index is None:
        return None
    first, second = (np.arange(o.n_rows) if o.index is None else o.index for o in (old, new))
    if first.dtype.kind != second.dtype.kind:
        first, second = first.astype(str), second.astype(str)
    return np.append(first, second)
