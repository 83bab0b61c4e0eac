"""What a forecaster keeps of its training rows, and what each of them weighs."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ..inputs.labels import distinct_labels, read_target, read_weights
from ..inputs.parts import cached, part
from ..inputs.raw import join_texts
from ..inputs.rows import distinct_rows
from ..kernels.types import Array
from .extremes import are_outlying, capped_weights, damping_factors

#: Keeps a divisor or a logarithm's argument from being zero.
TINY = 1e-30
#: The fields that have an entry for each observation.
_PER_ROW = "level", "weights", "counts", "censored"
#: The last bits of a float64, in which equal states may differ, are worth this much.
_LAST_BITS = 2**8
#: The relative error of a weight that was rounded to float32, with room to spare.
_FLOAT32_ERROR = 1e-6


def distinct_states(cells: Array) -> tuple[Array, Array]:
    """Return the sorted distinct rows, but for the last digits, and each row's place among them."""
    keys = np.where(np.isnan(cells), np.inf, cells) if np.isnan(cells.min()) else cells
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
        rows = np.flatnonzero((weights > 0) & (counts > 0))
        if not len(rows):
            raise ValueError("Every row has a weight or a count of zero.")
        states, state = distinct_states(cells if len(rows) == n else cells[rows])
        levels, level = distinct_labels(y[rows])
        names, numbers = np.empty(0), np.full_like(rows, -1)
        if groups is not None:
            names, numbers = distinct_labels(read_target(groups, n, "groups")[rows])
        flags = np.zeros(n, bool) if censored is None else censored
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
            censored=flags[rows],
            groups=_compact(numbers),
            group_names=tuple(map(str, names)),
            index=_index(X),
        )

    def with_levels(self, more: Array) -> Self:
        """Return the observations with these outcomes among their `levels` too."""
        kinds = [type(levels.tolist()[0]) for levels in (self.levels, more)]
        if kinds[0] is not kinds[1] and not {*kinds} <= {bool, int, float}:
            raise ValueError(f"y held {kinds[0].__name__} before, and now {kinds[1].__name__}.")
        levels, place = distinct_labels(np.concatenate([self.levels, more]))
        return replace(self, levels=levels, level=place[self.level])

    def followed_by(self, new: Self) -> tuple[Self, Array]:
        """Return these rows and then the `new` ones, and where the states of both went."""
        old, new = self.with_levels(new.levels), new.with_levels(self.levels)
        states, place = old._states_with(new.states)
        names = dict.fromkeys(old.group_names + new.group_names)
        numbers = {name: number for number, name in enumerate(names)}
        groups = np.array([*map(numbers.get, new.group_names), -1])[new.groups]
        index = None
        if old.index is not None or new.index is not None:
            ends = [np.arange(o.n_rows) if o.index is None else o.index for o in (old, new)]
            alike = ends[0].dtype.kind == ends[1].dtype.kind
            index = np.concatenate(ends if alike else [labels.astype(str) for labels in ends])
        joined: Any = {name: np.append(getattr(old, name), getattr(new, name)) for name in _PER_ROW}
        joined["state"] = place[np.append(old.state, len(self.visits) + new.state)]
        joined["rows"] = np.append(old.rows, old.n_rows + new.rows)
        joined["groups"] = np.append(old.groups, groups)
        joined["texts"] = join_texts(old.texts, len(old.rows), new.texts, len(new.rows))
        joined["n_rows"] = old.n_rows + new.n_rows
        return replace(old, states=states, group_names=tuple(names), index=index, **joined), place

    def _states_with(self, more: Array) -> tuple[Array, Array]:
        """Return the distinct rows of `states` and `more`, and the place of each of those."""
        both = np.vstack([self.states, more])
        if more.dtype != self.states.dtype:  # A new row is then a known one if float32 says so.
            _, keys = distinct_states(both.astype(np.float32))
            _, first = np.unique(keys, return_index=True)
            added = slice(len(self.states), None)
            both[added] = both[first[keys[added]]]
        return distinct_states(both)

    def _importance(self) -> Array:
        """Return the weights with a mean of 1. Within a class, a few cannot drown the others."""
        weights = self.weights / self.weights.max()
        if weights.min() < 1:
            rounded = weights.astype(np.float32).astype(float)  # So that their unit cannot matter.
            strata = 0 * self.level if self.numeric else self.level
            weights = capped_weights(rounded.clip(TINY), strata)
        if self.balanced:
            weights = weights / np.bincount(self.level, weights * self.counts)[self.level]
        return weights / np.average(weights, weights=self.counts)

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
        mass = self.mass * ~self.outlying[self.level]
        return mass / mass.sum()

    @property
    def outcomes(self) -> Array:
        """Each observation's outcome."""
        return self.levels[self.level]

    def cells(self) -> Array:
        """Return the `states`, to be shown. Some files of format 2 refuse."""
        return self.states

    def table(self, owner: Array) -> csr_array:
        """Add up the mass by `owner` and outcome. A number has two columns: known, and censored."""
        outcome = 2 * self.level + self.censored if self.numeric else self.level
        shape = owner.max() + 1, len(self.levels) * (1 + self.numeric)
        return csr_array((self.mass, (owner, outcome)), shape)

    def evidence(self, owner: Array) -> Array:
        """Return, by `owner`, how many observations of equal weight would say as much."""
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

    def damping(self) -> Array:
        """Return the factor that holds each state to ten times the typical number of visits."""
        return damping_factors(self.state_counts)

    @property
    def outlying(self) -> Array:
        """Which `levels` are outliers. No class is."""

        def find() -> Array:
            if self.numeric:
                return are_outlying(self.levels, np.bincount(self.level, self.counts))
            return np.zeros_like(self.levels, bool)

        return cached(self, "outlying", find)
