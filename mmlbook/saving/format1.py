"""The migration from format 1, which held a model's private attributes under their own names."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..inputs.parts import PARTS

_DROPPED = "_learned", "_index", "_state_index", "_n_features_out", "_smoothing"


def migrate(cls: type, old: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Turn the attributes of a model of the class `cls` into today's, and retired parts."""

    def build(kind: str, *names: str, **more: Any) -> Any:
        """Make a part whose first fields are the old attributes of these names."""
        return PARTS[kind](*(old.get(name) for name in names), **more)

    bases = {base.__name__ for base in cls.__mro__}
    scaling = build("scaling", "n_features_in_", "_columns", "_centre", "_scale")
    gallery = build("gallery", "_points", "_rows", "_owner", "_repeats")
    if "_map" in old:
        metric = build("linear", "_map")
    elif "_owner" in old:
        metric = build("reference", "_maps", "_points", "_owner")
    elif "CDML" in bases:
        metric = build("curves", "_curves", "_n_features_out")
    elif "GNSML" in bases:
        metric = build("blend", "_maps", "_centres", "_width")
    elif "LocalSCML" in bases:
        kernel = "_landmarks", "_width", "_kernel_mean", "_kernel_axes"
        metric = build("composition", "_basis", *kernel, "_coefficients")
    else:
        anchors = gallery.points if "LIFT" in bases else None
        metric = build("cluster", "_maps", "_centres", anchors=anchors)
        metric.by_anchor = old.get("assign") == "neighbour"
    state = dict(old, _scaling=scaling, _gallery=gallery, _metric=metric)
    retired = {}
    if "_class_codes" in old:
        retired["vote"] = state["_vote"] = build("vote", "_class_codes", "_labels")
    if "_basis" in old:
        state["basis_"] = scaling.to_raw(old["_basis"])
    if "FusedNCA" in bases:
        counts, classes, starts = old["_cells"]
        voters = SimpleNamespace(rows=old["_states"], counts=counts, classes=classes, starts=starts)
        retired["voters"] = voters
        state["_kernels"] = np.array(old["_votes"])
    if "StateLearner" in bases:  # Format 1 held nothing out, and shrank no forecast.
        retired |= {"log": _log(old), "smoother": SimpleNamespace(cap=np.inf)}
        state.update(penalty_=old["penalty"], width_=1.0, shrinkage_=0.0, held_out_gain_=np.nan)
    kept = {*cls._saved.values(), "_sklearn_output_config"}  # type: ignore[attr-defined]
    unused = {*old["_learned"], "_vote"} - kept
    gone = {*unused, *_DROPPED}
    return {name: v for name, v in state.items() if name.endswith("_") or name not in gone}, retired


def _log(old: dict[str, Any]) -> SimpleNamespace:
    """Rebuild a stochastic learner's log, as format 2 held it."""
    counts = old["counts_"]
    if "_values" in old:
        levels, level = np.unique(old["_values"], return_inverse=True)
        state = old["_value_states"]
        weights = old["_value_shares"] * counts.sum(axis=1)[state]
    else:
        levels, (level, state) = old["classes_"], np.nonzero(counts.T)
        weights = counts[state, level]
    log = SimpleNamespace(states=old["states_"], levels=levels, state=state, level=level)
    log.weights, log.censored, log.groups = weights, np.zeros(len(state), bool), None
    log.n_rows, log.learned_from = old["_rows"].max() + 1, np.inf
    return log
