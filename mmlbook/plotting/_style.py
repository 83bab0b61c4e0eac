"""What every plot shares: colours, markers, axes, and users' text drawn as typed."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from sklearn.utils.validation import check_is_fitted

#: Okabe and Ito's colours for colour-blind readers, with grey in place of their faint yellow.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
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


def get_axes(ax: Axes | None) -> Axes:
    """Return ``ax``, or the axes of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def label_axes(ax: Axes, x: object = None, y: object = None, title: object = None) -> None:
    """Set those of the axis labels and the title that are given, as typed."""
    for setter, text in ((ax.set_xlabel, x), (ax.set_ylabel, y), (ax.set_title, title)):
        if text is not None:
            setter(str(text), parse_math=False)


def label_ticks(axis: Any, labels: Sequence[object], **text: Any) -> None:
    """Put ``labels``, as typed, at 0, 1, 2, ... on ``ax.xaxis`` or ``ax.yaxis``."""
    axis.set_ticks(range(len(labels)), [str(label) for label in labels], parse_math=False, **text)


def legend(ax: Axes, handles: Iterable[Artist], labels: Iterable[object], **options: Any) -> Legend:
    """Add a legend whose labels stay as typed, even with ``$`` or a leading ``_``."""
    box = ax.legend(list(handles), [str(label) for label in labels], **options)
    for text in (*box.get_texts(), box.get_title()):
        text.set_parse_math(False)
    return box


def fitted(model: Any, attribute: str, description: str) -> Any:
    """Return a fitted model's `attribute`, or say that the plot needs it."""
    check_is_fitted(model)
    if not hasattr(model, attribute):
        raise TypeError(f"This plot needs {description}, which {type(model).__name__} lacks.")
    return getattr(model, attribute)
