"""The cases behind a forecast, and whether its chances can be taken at face value."""

from textwrap import wrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from ..evaluation.forecasts import exceeded
from ..forecast import display
from ..forecast.censoring import read_censored
from ..forecast.distributions import read_thresholds
from ..inputs.labels import read_numbers
from ..inputs.parameters import COUNT
from ..kernels.search import group_rows
from ..kernels.types import Array
from ._style import BLUE, draw_curves, get_axes, legend

#: In characters, a line of an explanation's plot; then its font's largest size, in points.
_LINE, _FONT = 110, 8
#: In units of the font's size, the width of a character and the height of a line.
_ASPECT = np.array([0.6, 1.45])
_ORANGES = plt.get_cmap("Oranges")
_SHADES = {"like the query, or unimportant": 0.0, "farther from the query": 0.25, "farthest": 0.5}


def plot_explanation(explanation: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a query beside its heaviest cases. The darker a value, the farther it puts its case.

    Parameters
    ----------
    explanation : Explanation
        One of those that a forecaster's ``explain`` returns.
    ax : Axes, optional
        The text shrinks to fit it. By default, a figure of the right size is made.
    """
    description = explanation.description
    table = display.table(description)
    widths = np.strings.str_len(table).max(axis=0).clip(max=_LINE // 5)
    edges = np.cumsum([0, *widths + 2])
    line = max(*edges, _LINE)
    edges = edges * line / edges.max()
    # Each block is a row of cells, or a paragraph across the whole width.
    above = [[wrap(text, line)] for text in display.opening(description)]
    below = [[wrap(text, line)] for text in display.notes(description)]
    rows = [[*map(wrap, row, widths)] for row in table]
    blocks = [*above, [[""]], *rows, [["", ""]], *below]
    tops = np.cumsum([0, *(max(map(len, block)) for block in blocks)])
    *_, bottom = tops
    inches = _ASPECT * [line, bottom] / 72
    if ax is None:
        ax = plt.figure(figsize=_FONT * inches, layout="none").add_axes((0.01, 0.01, 0.98, 0.98))
    font = min(_FONT, *(ax.bbox.size / (ax.figure.dpi * inches)))
    style: Any = {"va": "top", "fontsize": font, "linespacing": 1.3, "parse_math": False}
    for top, block in zip(tops, blocks):
        for left, lines in zip(edges, block):
            ax.text(left + 0.5, top + 0.15, "\n".join(lines), **style)
    ax.texts[0].set_color(BLUE)

    n_shaded, end = len(description.query.values), len(above) + 1 + len(rows)
    moves = np.array([[*case.differences.values()] for case in description.cases])
    if moves.size:
        largest = 2 * moves.max() or 1
        ax.pcolormesh(
            edges[2:], tops[end - n_shaded : end + 1], moves.T, cmap=_ORANGES, vmin=0, vmax=largest
        )
    ax.hlines(tops[[len(above) + 2, end - n_shaded, end]], 0, line, color="0.3", linewidth=0.6)
    key = [Patch(facecolor=_ORANGES(shade), edgecolor="0.6") for shade in _SHADES.values()]
    place = {
        "loc": "upper right",
        "bbox_to_anchor": (line, tops[end]),
        "bbox_transform": ax.transData,
    }
    legend(ax, key, _SHADES, ncols=len(key), fontsize=font, frameon=False, borderaxespad=0, **place)
    ax.set(xlim=(0, line), ylim=(bottom, 0))
    ax.set_axis_off()
    return ax


def plot_calibration(
    model: Any,
    X: Any,
    y: ArrayLike,
    thresholds: ArrayLike,
    *,
    censored: ArrayLike | None = None,
    n_bins: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often the outcome exceeded each threshold, against the chance forecast for that.

    Rows are binned by their forecast. A calibrated model lies on the diagonal.

    Parameters
    ----------
    model : estimator
        A fitted regressor with ``predict_cdf``.
    X, y : array-like
        Held-out observations.
    thresholds : float or list of float
        A line is drawn for each.
    censored : array-like of bool, optional
        True where the outcome is only known to exceed `y`. Each bin's frequency is then its
        Kaplan-Meier estimate, and a bin that nobody was followed through is left out.
    n_bins : int, default=10
        Bins of about equal size. Equal forecasts share one.
    ax : Axes, optional
    """
    COUNT.check("n_bins", n_bins)
    limits = np.atleast_1d(read_thresholds(thresholds))
    chances = 1 - model.predict_cdf(X, limits)
    values = read_numbers(y, len(chances))
    flags = read_censored(censored, values.size)
    levels = np.arange(1, n_bins) / n_bins

    def curve(limit: float, chance: Array) -> tuple[list[float], list[float]]:
        forecast, observed = [], []
        for _, rows in group_rows(np.quantile(chance, levels).searchsorted(chance)):
            if event := exceeded(values[rows], flags[rows], limit):
                has_exceeded, weights = event
                forecast.append(chance[rows].mean())
                observed.append(np.average(has_exceeded, weights=weights))
        return forecast, observed

    ax = get_axes(ax, "forecast chance", "observed frequency")
    lines = draw_curves(ax, map(curve, limits, chances.T), markers=True)
    ax.plot([0, 1], [0, 1], ":", color="0.6", linewidth=1)
    legend(ax, lines, [f"over {limit:g}" for limit in limits], loc="upper left")
    return ax
