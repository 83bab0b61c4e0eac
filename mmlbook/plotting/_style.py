"""What every plot shares: colours, markers, axes, and users' text drawn as typed."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.utils.validation import check_is_fitted

#: Okabe and Ito's colours for colour-blind readers, with grey in place of their faint yellow.
BLUE, ORANGE, SKY_BLUE = "#0072B2", "#E69F00", "#56B4E9"
PALETTE = (BLUE, ORANGE, "#009E73", "#D55E00", "#CC79A7", SKY_BLUE, "#000000", "#999999")
# The three lengths are coprime, so combinations last far longer than the colours.
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
LINESTYLES = ("-", "--", "-.")


def colour(index: int) -> str:
    """Return the colour of series ``index``."""
    return PALETTE[index % len(PALETTE)]


def point_style(index: int) -> dict[str, Any]:
    """Return ``color`` and ``marker`` for series ``index``; 56 series are all distinct."""
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)]}


def line_style(index: int) -> dict[str, Any]:
    """Return ``color`` and ``linestyle`` for series ``index``; 24 series are all distinct."""
    return {"color": colour(index), "linestyle": LINESTYLES[index % len(LINESTYLES)]}


def get_axes(ax: Axes | None, x_label: Any = None, y_label: Any = None) -> Axes:
    """Return ``ax``, or the axes of a new figure, with those labels that are given, as typed."""
    if ax is None:
        _, ax = plt.subplots(layout="constrained")
    for axis, label in (ax.xaxis, x_label), (ax.yaxis, y_label):
        if label is not None:
            axis.set_label_text(label, parse_math=False)
    return ax


def label_ticks(axis: Any, labels: Collection[object], **text: Any) -> None:
    """Put ``labels``, as typed, at 0, 1, 2, ... on ``ax.xaxis`` or ``ax.yaxis``."""
    axis.set_ticks(range(len(labels)), labels, parse_math=False, **text)


def draw_curves(ax: Axes, curves: Iterable[Any], markers: bool = False) -> list[Line2D]:
    """Draw each pair (x, y) in a style of its own, and return the lines."""
    lines = []
    for i, (x, y) in enumerate(curves):
        points = point_style(i) if markers else {}
        lines += ax.plot(x, y, markersize=4, **(line_style(i) | points))
    return lines


def legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[Any], **options: Any) -> None:
    """Add a legend whose labels stay as typed, even with ``$`` or a leading ``_``."""
    box = ax.legend(handles, [str(label) for label in labels], **options)
    for text in (*box.get_texts(), box.get_title()):
        text.set_parse_math(False)


def fitted(model: Any, attribute: str, description: str) -> Any:
    """Return a fitted model's `attribute`, or say that the plot needs it."""
    check_is_fitted(model)
    if not hasattr(model, attribute):
        raise TypeError(f"This plot needs {description}, which {type(model).__name__} lacks.")
    return getattr(model, attribute)
