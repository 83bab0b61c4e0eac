"""What `DeepNCA` and `DeepNCARegressor` share: the fit, new rows, and a query's weights."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from ..core.gallery import Gallery
from ..core.metrics import EmbeddedMetric
from ..forecast.distributions import credibility
from ..inputs.parameters import COUNT, number
from ..inputs.parts import cached
from ..inputs.reading import read_features
from ..inputs.rows import distinct_rows, sort_rows
from ..kernels.blocks import block_rows, map_blocks, threads
from ..kernels.types import Array, Seed
from .objectives import Score
from .observations import Kernel, Observations, as_counts
from .selection import choose_map
from .streaming import Streams, generator, starts_a_state, subset
from .training import Table
from .validation import assign_folds


@dataclass(eq=False, repr=False)
class DeepLearner(Streams):
    """NCA by mini-batches on a table. A subclass says what is forecast of each row."""

    _metric_kind = EmbeddedMetric

    n_components: int = 16
    _: KW_ONLY
    n_hidden: int = 128
    max_iter: int = 3200
    standardize: bool = True
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    _rules = {
        "n_components": COUNT,
        "n_hidden": number(lambda v: v >= 0, "an integer of at least 0", Integral),
    }
    _saved = Streams._saved | {
        "observations": "_seen",
        "kernel": "_kernel",
        "learned from": "_learned_from",
    }
    _of_gallery: ClassVar[tuple[str, ...]] = ("_gallery", "_seen")
    _unit_spread = True
    _score: ClassVar[Score]

    def _read_y(self, y: Any, n: int) -> Array:
        """Check the user's outcomes."""
        raise NotImplementedError

    def _outcomes(self, rows: Array) -> tuple[Array, Array]:
        """Return a number for the outcome of each of the user's `rows`, and its stratum."""
        raise NotImplementedError

    def _targets(self, y: Array, censored: Array, weights: Array) -> Callable[[Array], Array]:
        """Return `Table.targets`, given the numbers of `_outcomes`."""
        raise NotImplementedError

    def _events(self, targets: Array) -> Array:
        """Return those columns of the targets that are frequencies."""
        return targets

    def _floats_needed(self, n: int, d: int) -> float:
        return 5.0 * d * d + 30.0 * (d + 512) * self.n_hidden + 5.0 * n * self.n_components

    def _observe(self, X: Array, y: Any, weights: Any, groups: Any, censored: Any) -> Observations:
        return Observations.read(X, self._read_y(y, len(X)), weights, groups, censored)

    def _fit(self, X: Any, y: Any, weights: Any, groups: Any, censored: Any = None) -> None:
        """Fit a twin from the user's arguments."""
        X = self._read(X)
        seen = self._observe(X, y, weights, groups, censored)
        self._learn_map(X, seen if groups is not None else seen.in_stretches_if_serial(X))

    def _learn_map(self, X: Array, seen: Observations) -> None:
        self._seen, rng = seen, generator(self.random_state)
        training = self._fit_scaling(X, seen.weights)
        rows = training.rows
        is_first = starts_a_state(training.unclipped)
        states = np.cumsum(is_first) - 1
        table, strata, cell_states = self._table(training.Z, rows, states, rng)
        n_folds = 3 if len(strata) <= 100 else 5 if len(strata) < 10_000 else 8
        choice = choose_map(
            table,
            assign_folds(table.groups, strata, n_folds),
            self.n_components,
            self.n_hidden,
            self.max_iter,
            rng,
            type(self).__name__ if self.verbose else None,
        )
        self._metric, self._kernel = choice.metric, Kernel(choice.prior, choice.reach)
        self.kind_, self.validation_skill_ = choice.kind, choice.skill
        self.prior_weight_, self.loss_history_ = choice.prior, np.array(choice.losses)
        self.n_iter_, self._learned_from = choice.n_steps, len(rows)
        points = self._metric.place(subset(training.unclipped, np.flatnonzero(is_first)))
        self._set_gallery(Gallery(points, rows, repeats=np.bincount(states)))
        if (seen.groups[rows] < 0).all():  # With groups, validation has met repeated states.
            worth = self._credibility(table, cell_states)
            self._kernel = replace(self._kernel, credibility=worth)

    def _table(
        self, Z: Any, rows: Array, states: Array, rng: np.random.Generator
    ) -> tuple[Table, Array, Array]:
        """Merge rows that are alike in every way; return them, their strata and their states.

        A row without a group shares one with its equals, so that a copy cannot vouch for it.
        """
        (y, strata), censored = self._outcomes(rows), self._seen.censored[rows]
        groups, weights = self._seen.groups[rows], self._seen.weights[rows]
        groups = np.where(
            groups < 0, groups.max() + 1 + rng.permutation(states[-1] + 1)[states], groups
        )
        if np.ptp(groups) == 0:
            raise ValueError("All rows are in one group, and at least two groups are needed.")
        first, cells = distinct_rows(np.column_stack([states, y, censored, groups]))
        counts, masses = np.bincount(cells, weights), as_counts(weights, states)[1]
        states = states[first]
        capped = counts * (masses / np.bincount(states, counts))[states]
        targets = self._targets(y[first], censored[first], capped)
        capped = np.maximum(capped, 1e-9 * capped.max()).astype(np.float32)
        score = type(self)._score
        table = Table(subset(Z, first), targets, score, capped, groups[first].astype(np.int32))
        return table, strata[first], states

    def _credibility(self, table: Table, states: Array) -> float:
        """Compare the most visited states' own outcomes with their forecasts from the others."""
        gallery, (visits, masses) = self._gallery, self._counts()
        chosen = np.argsort(-visits, kind="stable")[: min(1000, 2**25 // len(visits) + 16)]
        if visits[chosen[0]] < 2:
            return np.inf
        shares = table.weights / np.bincount(states, table.weights)[states]
        averaging = csr_array((shares, (states, np.arange(len(states)))))
        observed = averaging @ self._events(table.targets(np.arange(len(states))))

        def block(a: int, b: int) -> Array:
            D = self._metric.distances(gallery.points[chosen[a:b]], gallery)
            D[np.arange(b - a), chosen[a:b]] = np.inf
            return self._kernel.weigh(D, visits, masses)[0] @ observed

        predicted = np.vstack(list(map_blocks(block, len(chosen), block_rows(len(visits), 2**20))))
        return credibility(observed[chosen], predicted, visits[chosen])

    def _set_gallery(self, gallery: Gallery) -> None:
        """Keep a gallery, whose rows `_seen` describes."""
        self._gallery = gallery

    def _merge_equal_points(self, points: Array, rows: Array) -> None:
        """Make a gallery, with a point for each distinct state, from a point for each row."""
        order, is_first = sort_rows(points)
        repeats = np.bincount(np.cumsum(is_first) - 1)
        self._set_gallery(Gallery(points[order[is_first]], rows[order], repeats=repeats))

    def _label_gallery(self, y: Any) -> None:
        points = self._gallery.points
        self._seen = replace(self._observe(points, y, None, None, None), X=None)
        self._merge_equal_points(points, self._gallery.rows)

    def _add_rows(self, X: Any, y: Any, weights: Any, groups: Any, censored: Any = None) -> None:
        """Do `partial_fit` on a twin that shares a fitted model's parts."""
        X = read_features(self, X, reset=False)
        gallery, earlier = self._searched(), self._observations()
        new = self._observe(X, y, weights, groups, censored)
        self._seen = seen = earlier.followed_by(new)
        added = np.flatnonzero(new.weights)
        if seen.X is not None and len(gallery.rows) + len(added) >= 2 * self._learned_from:
            self._learn_map(seen.X, seen)
            return
        points = self._metric.place(self._scaling.apply(X, added))
        self._merge_equal_points(
            np.vstack([gallery.points[gallery.point_of_row], points]),
            np.concatenate([gallery.rows, len(earlier.y) + added]),
        )

    def _observations(self) -> Observations:
        self._searched()
        if not hasattr(self, "_seen"):
            raise ValueError("This model's rows have no outcomes. Call with_gallery(X, y).")
        return self._seen

    def _counts(self) -> tuple[Array, Array]:
        """Return each of the gallery's states' visits, and its weight as a neighbour."""
        seen, gallery = self._observations(), self._gallery
        return cached(
            gallery, "counts", lambda: as_counts(seen.weights[gallery.rows], gallery.point_of_row)
        )

    def _forecast(self, Z: Array, summarise: Callable[[Array, Array], Array]) -> Array:
        """Stack ``summarise(weights on the states, effective sizes)`` over blocks of queries."""
        visits, masses = self._counts()

        def block(a: int, b: int) -> Array:
            D = self._metric.distances(points[a:b], self._gallery)
            return summarise(*self._kernel.weigh(D, visits, masses))

        with threads(self.n_jobs):
            points = self._metric.place(Z)
            return np.concatenate(list(map_blocks(block, len(Z), block_rows(len(visits), 2**21))))

    def effective_size(self, X: Any) -> Array:
        """Return how many observations each row's forecast rests on (Kish 1965).

        A forecast of size n is shrunk toward the overall distribution by the share
        ``prior_weight_ / (n + prior_weight_)``, and further if it is far from every training row.
        """
        return self._forecast(self._scaled(X), lambda P, sizes: sizes)
