"""The migration from format 2, in which each forecaster kept its rows in a way of its own.

Its parts named in `RETIRED` open as plain records, and become `Observations` and a `Kernel`. The
map is untouched, and so is the rule for the weights: all states get a weight, as they then did.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..forecast.drift import Drift
from ..forecast.observations import Observations
from ..forecast.weights import Kernel
from ..inputs.columns import Column
from ..inputs.features import Features
from ..inputs.parts import part
from ..inputs.reading import column_names
from ..kernels.types import Array

RETIRED = "observations", "kernel", "log", "smoother", "voters"
#: A query beyond the training range goes to its edge only from half a range out.
_AS_THEY_WERE: dict[str, Any] = {"margin": 0.5, "most": 2**31}


@part("cases without rows")
class WithoutRows(Observations):
    """The observations of a deep learner whose file held their embedding, and no `states`."""

    def cells(self) -> Array:
        raise ValueError("This model's file did not hold its training rows: fit it again.")

    def _states_with(self, more: Array) -> tuple[Array, Array]:
        return self.states, np.arange(len(self.visits) + len(more))


def migrate(model: Any, old: dict[str, Any]) -> None:
    """Finish a forecaster that has its metric and its attributes, given its other `old` parts."""
    held, d = vars(model), model.n_features_in_
    names = held.pop("_column_names", None) or column_names(model)
    model._columns = [Column(name, "number") for name in names]
    fills = np.zeros(d)
    fills[model._scaling.columns] = model._scaling.centre
    model._features = Features(np.arange(d), fills, np.zeros(d, np.int64))
    model.columns_ = dict.fromkeys(names, "number")
    if "kernel" in old:
        _deep(model, old)
    elif "path_" in held:
        _fused(model, old)
    else:
        _stochastic(model, old)


def _set_observations(
    model: Any,
    learned_from: float | None,
    *,
    rows: Array,
    levels: Array,
    groups: Array | None = None,
    **fields: Any,
) -> None:
    """Give the model its observations. By default, its map was `learned_from` all of them."""
    groups = np.full_like(rows, -1) if groups is None else groups
    seen = model._seen = Observations(
        rows=rows,
        levels=levels.astype(float) if model._numeric else model.classes_,
        numeric=model._numeric,
        groups=groups,
        group_names=tuple(f"earlier group {g}" for g in range(groups.max() + 1)),
        **fields,
    )
    model._drift = Drift(seen.counts.sum() if learned_from is None else learned_from)


def _deep(model: Any, old: dict[str, Any]) -> None:
    kernel, seen = old["kernel"], old.get("observations")
    model._kernel = Kernel(False, 1.0, kernel.prior, 0.0, kernel.credibility, **_AS_THEY_WERE)
    model.likeness_ = model.tree_share_ = 0.0
    del vars(model)["prior_weight_"]
    if seen is None:
        return
    gallery = model._gallery
    rows, state = gallery.rows[gallery.user_order], gallery.user_points
    y = seen.y[rows]
    levels = getattr(model, "classes_", np.unique(y))
    counts = seen.weights[rows] / min(1.0, seen.weights.sum() / len(gallery.points))
    states = learned_from = None
    if seen.X is not None:
        _, first = np.unique(state, return_index=True)
        states, learned_from = seen.X[rows[first]], old["learned from"] * counts.mean()
    _set_observations(
        model,
        learned_from,
        states=states,
        levels=levels,
        state=state,
        level=levels.searchsorted(y),
        rows=rows,
        n_rows=len(seen.y),
        weights=np.ones_like(counts),
        counts=counts,
        censored=seen.censored[rows],
        groups=seen.groups[rows],
    )


def _stochastic(model: Any, old: dict[str, Any]) -> None:
    """The log did not say which of a state's rows had which outcome: its first row gets all."""
    held, log = vars(model), old.get("log")
    shrinkage = held.pop("shrinkage_"), 0.0, held.pop("prior_visits_")
    model._kernel = Kernel(True, 1.0, *shrinkage, **_AS_THEY_WERE)
    if log is None:
        return
    model._kernel.damped = old["smoother"].cap < np.inf
    del held["states_"], held["counts_"]
    gallery = model._gallery
    firsts = np.cumsum(gallery.repeats) - gallery.repeats
    others = np.delete(np.arange(len(gallery.rows)), firsts)
    _, entry_of_state = np.unique(log.state, return_index=True)
    entries = np.append(np.arange(len(log.state)), entry_of_state[gallery.point_of_row[others]])
    rows = gallery.rows[np.append(firsts[log.state], others)]
    order = np.argsort(rows, kind="stable")
    entries = entries[order]
    counts = np.append(log.weights, np.zeros_like(others))
    _set_observations(
        model,
        log.learned_from,
        states=log.states,
        levels=log.levels,
        state=log.state[entries],
        level=log.level[entries],
        rows=rows[order],
        n_rows=log.n_rows,
        weights=np.ones_like(counts),
        counts=counts[order],
        censored=log.censored[entries],
        groups=None if log.groups is None else log.groups[entries],
    )


def _fused(model: Any, old: dict[str, Any]) -> None:
    temperatures, floors = model._kernels.T
    model._kernels = np.column_stack([1 / temperatures, 0 * floors, floors])
    options = dict(_AS_THEY_WERE, most=model.n_candidates, damped=False)
    model._kernel = Kernel(True, *model._kernels[model.path_.step].tolist(), **options)
    if (voters := old.get("voters")) is None:
        return
    gallery, vote, scaling = model._gallery, old["vote"], model._scaling
    _, distinct = np.unique(gallery.points, axis=0, return_inverse=True)
    distinct = distinct.ravel()
    state = np.argsort(distinct[voters.rows])[distinct]
    ones = np.ones_like(state, float)
    cells = state, vote.labels
    mass = csr_array((voters.counts, voters.classes, voters.starts))[cells]
    weights = mass / csr_array((ones, cells))[cells]
    kept = gallery.take(voters.rows)
    states = np.full((len(voters.rows), scaling.n_features), np.nan)
    states[:, scaling.columns] = kept.points * scaling.scale + scaling.centre
    order, rows = gallery.user_order, gallery.rows[np.argsort(state, kind="stable")]
    model._gallery = replace(kept, rows=rows, repeats=np.bincount(state))
    _set_observations(
        model,
        None,
        states=states,
        levels=model.classes_,
        state=state[order],
        level=np.argsort(vote.codes)[vote.labels[order]],
        rows=gallery.rows[order],
        n_rows=rows.max() + 1,
        weights=weights[order] / weights.mean(),
        counts=ones,
        censored=np.zeros_like(state, bool),
        balanced=model.class_weight == "balanced",
    )
