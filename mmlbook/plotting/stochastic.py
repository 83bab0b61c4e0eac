"""The three pictures of the poster of Laidler et al., for a fitted `StochasticNCA`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial.distance import cdist
from sklearn.metrics import auc, roc_curve

from ..inputs.labels import read_target
from ..inputs.parameters import COUNT, one_of
from ..inputs.reading import read_table
from ..inputs.rows import distinct_rows
from ..kernels.search import group_rows
from ..kernels.types import Array
from ._style import draw_curves, fitted, get_axes, label_ticks, legend


def plot_components(
    model: Any, *, feature_names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the map of any linear learner as a heat map: a row per dimension, a column per feature.

    The entries are those of ``components_``, so they are per unit of each raw feature.
    `feature_names` defaults to the column names seen in `fit`.
    """
    L = fitted(model, "components_", "one linear map")
    height, width = L.shape
    names: Any = feature_names
    if names is None:
        names = getattr(model, "feature_names_in_", range(width))
    if len(names) != width:
        raise ValueError(f"Got {len(names)} feature names for {width} features.")
    ax = get_axes(ax, y_label="dimension")
    top = abs(L).max() or 1.0
    image = ax.imshow(L, cmap="RdBu_r", vmin=-top, vmax=top, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="entry of the map")
    if width <= 40:
        label_ticks(ax.xaxis, names, rotation=40, ha="right", rotation_mode="anchor")
        label_ticks(ax.yaxis, range(1, height + 1))
    if max(L.shape) <= 6:
        for (row, column), value in np.ndenumerate(L):
            shade = "white" if abs(value) > 0.6 * top else "black"
            ax.text(column, row, f"{value:.2g}", ha="center", va="center", color=shade)
    return ax


def plot_nearest_state_roc(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_neighbors: int = 1,
    ties: str = "pool",
    outcome: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curves of 1-NN under the learned distance and under Euclidean distance.

    An observation's score is the frequency of `outcome` in the nearest training state. Its own
    state is left out, since every distance would agree on that one.

    Parameters
    ----------
    model : StochasticNCA
    X, y : array-like
        Held-out observations.
    n_neighbors : int, default=1
        Pool this many nearest states. Where states are rare, one alone mostly shows noise.
    ties : {"pool", "random"}, default="pool"
        Pool all the states that tie with the last, as the learner does, which on a grid helps
        Euclidean distance most. Or draw among them for each observation, with a fixed seed, so
        that 1-NN uses exactly one state.
    outcome : label, optional
        The class to tell from the rest; by default the last of ``classes_``.
    ax : Axes, optional
    """
    outcome, visits, shares = _frequencies(model, outcome)
    COUNT.check("n_neighbors", n_neighbors)
    one_of("pool", "random").check("ties", ties)
    model.transform(X)  # Checks the columns.
    queries = read_table(X)
    truth = read_target(y, len(queries)) == outcome
    if truth.all() or not truth.any():
        raise ValueError(f"A ROC curve needs observations with and without outcome {outcome!r}.")
    curves = {}
    for name, L in ("learned", model.components_), ("Euclidean", np.eye(queries.shape[1])):
        score = _nearest_frequencies(model.states_, visits, shares, queries, L, n_neighbors, ties)
        false, true, _ = roc_curve(truth, score)
        curves[f"{name}, AUC {auc(false, true):.3f}"] = false, true
    ax = get_axes(ax, "false-positive rate", "true-positive rate")
    lines = draw_curves(ax, curves.values())
    ax.plot([0, 1], [0, 1], ":", color="0.6", linewidth=1)
    legend(ax, lines, curves, loc="lower right")
    return ax


def _nearest_frequencies(
    states: Array, visits: Array, shares: Array, queries: Array, L: Array, k: int, ties: str
) -> Array:
    """Return, for each query, the pooled `shares` of its `k` nearest other states under `L`."""
    origin = states[0]
    points = (states - origin) @ L.T
    k = min(k, visits.size - 1)
    rng = np.random.default_rng(0)
    scores = np.empty(len(queries))
    first, number = distinct_rows(queries)
    for query, (_, rows) in zip(queries[first], group_rows(number)):
        (distances,) = cdist([(query - origin) @ L.T], points)
        distances[(states.astype(query.dtype) == query).all(axis=1)] = np.inf
        reach = np.partition(distances, k - 1)[k - 1]
        nearest = np.flatnonzero(distances <= reach * (1 + 1e-9))
        if ties == "random":
            tied = distances[nearest] >= reach * (1 - 1e-9)
            draws = tied * rng.random((rows.size, nearest.size))
            nearest = nearest[np.argsort(draws)[:, :k]]
        scores[rows] = np.average(shares[nearest], axis=-1, weights=visits[nearest])
    return scores


def plot_projected_states(model: Any, *, outcome: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the training states along the first two learned dimensions.

    Colour is the observed frequency of `outcome`, by default the last of ``classes_``, and area is
    proportional to visits, above a least visible size. If the map has one row, the vertical axis
    shows the frequency too.
    """
    outcome, visits, shares = _frequencies(model, outcome)
    order = np.argsort(visits, kind="stable")  # The well-measured states go on top.
    visits, shares = visits[order], shares[order]
    across, *others = model.components_ @ model.states_[order].T
    what = 'frequency of "yes"' if outcome is True else f"frequency of {outcome}"
    up, y_label = (others[0], "dimension 2") if others else (shares, what)
    ax = get_axes(ax, "dimension 1", y_label)
    area = np.maximum(250 * visits / visits.max(), 4)
    look: Any = {"cmap": "cividis", "vmin": 0, "vmax": 1, "edgecolors": "white", "linewidths": 0.3}
    dots = ax.scatter(across, up, area, shares, **look)
    ax.figure.colorbar(dots, ax=ax).set_label(what, parse_math=False)
    if others:
        ax.set_aspect("equal", adjustable="datalim")
    return ax


def _frequencies(model: Any, outcome: Any) -> tuple[Any, Array, Array]:
    """Return the outcome meant, each state's visits, and the outcome's frequency in each."""
    for attribute in "states_", "classes_", "components_":
        fitted(model, attribute, "a StochasticNCA's states, classes and map")
    classes = model.classes_.tolist()
    outcome = classes[-1] if outcome is None else outcome
    if outcome not in classes:
        raise ValueError(f"outcome must be one of {classes}, not {outcome!r}.")
    visits = model.counts_.sum(axis=1)
    return outcome, visits, model.counts_[:, classes.index(outcome)] / visits
