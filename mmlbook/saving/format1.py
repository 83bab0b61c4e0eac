"""The migration from format 1, which held a model's private attributes under their own names."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..inputs.parts import PARTS

_DROPPED = "_learned", "_index", "_state_index", "_n_features_out", "_smoothing"


def migrate(cls: type, old: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Turn the attributes of a model of the class `cls` into today's, and retired parts."""
    state = {name: value for name, value in old.items() if name not in _DROPPED}

    def build(kind: str, *names: str, **more: Any) -> Any:
        """Make a part whose first fields are the old attributes of these names."""
        return PARTS[kind](*(old.get(name) for name in names), **more)

    def is_a(name: str) -> bool:
        return any(base.__name__ == name for base in cls.__mro__)

    state["_scaling"] = build("scaling", "n_features_in_", "_columns", "_centre", "_scale")
    state["_gallery"] = build("gallery", "_points", "_rows", "_owner", "_repeats")
    if "_class_codes" in old:
        state["_vote"] = build("vote", "_class_codes", "_labels")
    if "_map" in old:
        state["_metric"] = build("linear", "_map")
    elif "_owner" in old:
        state["_metric"] = build("reference", "_maps", "_points", "_owner")
    elif is_a("CDML"):
        state["_metric"] = build("curves", "_curves", "_n_features_out")
    elif is_a("GNSML"):
        state["_metric"] = build("blend", "_maps", "_centres", "_width")
    elif is_a("LocalSCML"):
        kernel = "_landmarks", "_width", "_kernel_mean", "_kernel_axes"
        state["_metric"] = build("composition", "_basis", *kernel, "_coefficients")
    else:
        anchors = old["_points"] if is_a("LIFT") else None
        state["_metric"] = build("cluster", "_maps", "_centres", anchors=anchors)
        state["_metric"].by_anchor = old.get("assign") == "neighbour"
    if "_basis" in old:
        state["basis_"] = state["_scaling"].to_raw(old["_basis"])
    retired = {"vote": state.get("_vote")}
    if is_a("FusedNCA"):
        table = dict(zip(("counts", "classes", "starts"), old["_cells"]))
        retired["voters"] = SimpleNamespace(rows=old["_states"], **table)
        state["_kernels"] = np.array(old["_votes"])
    if is_a("StateLearner"):  # Format 1 held nothing out, and shrank no forecast.
        retired |= {"log": _log(old), "smoother": SimpleNamespace(cap=np.inf)}
        state |= {"penalty_": old["penalty"], "width_": 1.0, "shrinkage_": 0.0}
        state["held_out_gain_"] = np.nan
    kept = {*cls._saved.values(), "_sklearn_output_config"}  # type: ignore[attr-defined]
    gone = {*old["_learned"], "_vote"} - kept
    return {name: v for name, v in state.items() if name.endswith("_") or name not in gone}, retired


def _log(old: dict[str, Any]) -> SimpleNamespace:
    """Rebuild a stochastic learner's log, as format 2 held it."""
    visits = old["counts_"].sum(axis=1)
    if "_values" in old:
        levels, level = np.unique(old["_values"], return_inverse=True)
        state = old["_value_states"]
        weights = old["_value_shares"] * visits[state]
    else:
        levels, (level, state) = old["classes_"], np.nonzero(old["counts_"].T)
        weights = old["counts_"][state, level]
    log = SimpleNamespace(states=old["states_"], levels=levels, state=state, level=level)
    log.weights, log.censored, log.groups = weights, np.zeros(len(state), bool), None
    log.n_rows, log.learned_from = int(old["_rows"].max()) + 1, np.inf
    return log
