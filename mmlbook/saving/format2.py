"""The migration from format 2, in which each forecaster kept its rows in a way of its own.

Its parts named in `RETIRED` open as plain records, and become `Observations` and a `Kernel`. The
map is untouched, and so is the rule for the weights: all states are heard, as they then were.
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
    convert = _deep if "kernel" in old else _fused if "path_" in held else _stochastic
    if seen := convert(model, old):
        levels = seen["levels"].astype(float) if model._numeric else model.classes_
        groups = seen.pop("groups", np.full(len(seen["rows"]), -1))
        named = tuple(f"earlier group {g}" for g in range(groups.max() + 1))
        seen |= {
            "levels": levels,
            "numeric": model._numeric,
            "groups": groups,
            "group_names": named,
        }
        model._seen = Observations(**seen)
        model._drift = Drift(old.get("learned_from", model._seen.counts.sum()))


def _deep(model: Any, old: dict[str, Any]) -> dict[str, Any] | None:
    kernel, seen = old["kernel"], old.get("observations")
    model._kernel = Kernel(False, 1.0, kernel.prior, 0.0, kernel.credibility, **_AS_THEY_WERE)
    model.likeness_ = model.tree_share_ = 0.0
    del vars(model)["prior_weight_"]
    if seen is None:
        return None
    gallery = model._gallery
    rows, state = gallery.rows[gallery.user_order], gallery.point_of_row[gallery.user_order]
    levels = getattr(model, "classes_", np.unique(seen.y[rows]))
    counts = seen.weights[rows] / min(1.0, seen.weights.sum() / len(gallery.points))
    if seen.X is not None:
        old["learned_from"] = old["learned from"] * counts.mean()
    return {
        "states": None if seen.X is None else seen.X[rows[np.unique(state, return_index=True)[1]]],
        "levels": levels,
        "state": state,
        "level": levels.searchsorted(seen.y[rows]),
        "rows": rows,
        "n_rows": len(seen.y),
        "weights": np.ones(len(rows)),
        "counts": counts,
        "censored": seen.censored[rows],
        "groups": seen.groups[rows],
    }


def _stochastic(model: Any, old: dict[str, Any]) -> dict[str, Any] | None:
    """The log did not say which of a state's rows had which outcome: its first row gets all."""
    held, log = vars(model), old.get("log")
    shrinkage = held.pop("shrinkage_"), 0.0, held.pop("prior_visits_")
    damped = log is None or old["smoother"].cap < np.inf
    model._kernel = Kernel(True, 1.0, *shrinkage, damped=damped, **_AS_THEY_WERE)
    if log is None:
        return None
    del held["states_"], held["counts_"]
    gallery, old["learned_from"] = model._gallery, log.learned_from
    firsts = np.cumsum(gallery.repeats) - gallery.repeats
    others = np.delete(np.arange(len(gallery.rows)), firsts)
    entry_of_state = np.unique(log.state, return_index=True)[1]
    entries = np.append(np.arange(len(log.state)), entry_of_state[gallery.point_of_row[others]])
    rows = gallery.rows[np.append(firsts[log.state], others)]
    order = np.argsort(rows, kind="stable")
    named = [
        name for name in ("state", "level", "censored", "groups") if vars(log)[name] is not None
    ]
    return {name: vars(log)[name][entries[order]] for name in named} | {
        "states": log.states,
        "levels": log.levels,
        "rows": rows[order],
        "n_rows": log.n_rows,
        "weights": np.ones(len(rows)),
        "counts": np.append(log.weights, np.zeros(len(others)))[order],
    }


def _fused(model: Any, old: dict[str, Any]) -> dict[str, Any] | None:
    temperatures, floors = model._kernels.T
    model._kernels = np.column_stack([1 / temperatures, 0 * floors, floors])
    options = _AS_THEY_WERE | {"most": model.n_candidates, "damped": False}
    model._kernel = Kernel(True, *model._kernels[model.path_.step].tolist(), **options)
    if (voters := old.get("voters")) is None:
        return None
    gallery, vote, scaling = model._gallery, old["vote"], model._scaling
    state = np.unique(gallery.points, axis=0, return_inverse=True)[1].ravel()
    state = np.argsort(state[voters.rows])[state]
    mass = csr_array((voters.counts, voters.classes, voters.starts))[state, vote.labels]
    weights = mass / csr_array((np.ones(len(state)), (state, vote.labels)))[state, vote.labels]
    states = np.full((len(voters.rows), scaling.n_features), np.nan)
    states[:, scaling.columns] = gallery.points[voters.rows] * scaling.scale + scaling.centre
    order, rows = gallery.user_order, gallery.rows[np.argsort(state, kind="stable")]
    model._gallery = replace(gallery.take(voters.rows), rows=rows, repeats=np.bincount(state))
    return {
        "states": states,
        "state": state[order],
        "level": np.argsort(vote.codes)[vote.labels[order]],
        "rows": gallery.rows[order],
        "n_rows": int(rows.max()) + 1,
        "weights": weights[order] / weights.mean(),
        "counts": np.ones(len(rows)),
        "censored": np.zeros(len(rows), bool),
        "balanced": model.class_weight == "balanced",
    }
