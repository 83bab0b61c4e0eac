"""Pictures of a fitted learner."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Ellipse
from matplotlib.ticker import LogFormatter, MaxNLocator
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, check_scalar, column_or_1d

from mmlbook.inputs.reading import read_table
from mmlbook.kernels.types import Array
from mmlbook.plotting._style import (
    PALETTE,
    draw_curves,
    fitted,
    get_axes,
    legend,
    line_style,
    point_style,
)

_MAX_ELONGATION = 8.0
_MAX_LEGEND = 12


def plot_fusion_path(
    model: Any, X: ArrayLike | None = None, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot accuracy against the number of metrics, and mark the step that ``fit`` chose.

    This is Figure 1 of Guo et al. (2023), with the training-side estimate added. Nothing is
    refitted. Choosing a step from the test curve would make its accuracy optimistic.

    Parameters
    ----------
    model : MMLLMF or FusedNCA
        Fitted.
    X, y : array-like, optional
        Test data, scored at every step.
    ax : Axes, optional
    """
    path = fitted(model, "path_", "a fusion path")
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither.")
    curves = {"held out of training": path.validation_scores}
    if X is not None:
        curves["test data"] = model.score_path(X, y)
    curves = {name: curve for name, curve in curves.items() if np.isfinite(curve).any()}
    if not curves:
        raise ValueError("This model did not score its path while fitting. Give X and y.")

    ax = get_axes(ax, "number of metrics", "accuracy")
    lines = draw_curves(ax, [(path.n_metrics, curve) for curve in curves.values()], markers=True)
    chosen = ax.axvline(model.n_metrics_, color="0.4", linestyle=":")
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter(LogFormatter())
    legend(ax, [*lines, chosen], [*curves, f"chosen: {model.n_metrics_}"])
    return ax


def plot_local_metrics(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    features: Sequence[int | str] = (0, 1),
    n_ellipses: int = 25,
    same_area: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the data, and around some rows the ellipse of points that are equally far from it.

    An ellipse is short along the directions that the metric stresses. With more than two
    features it is a section: the other features stay at the row's own values. No ellipse is drawn
    more than eight times as long as it is wide, so that a metric of rank one stays visible.

    Parameters
    ----------
    model : any fitted learner of this package
    X : array-like of shape (n, d)
    y : array-like of shape (n,), optional
        Classes, shown by colour and marker.
    features : two column numbers or names, default=(0, 1)
    n_ellipses : int, default=25
        They go to rows that are spread evenly over the picture.
    same_area : bool, default=True
        Show shapes only. If False, all the ellipses stand for one distance, so a larger one marks
        a metric under which everything is nearer; sizes are held within a factor of eight of the
        median.
    ax : Axes, optional
    """
    local_metrics = fitted(model, "local_metrics", "local metrics")
    check_scalar(n_ellipses, "n_ellipses", int, min_val=1)
    data, columns, names, points, span = _plane(X, y, features)
    rows = _spread(points / span, n_ellipses)
    metrics = local_metrics(_like(X, data[rows]))[:, columns][:, :, columns]

    # Work in units of the picture's width and height, whatever the units of the features.
    values, vectors = np.linalg.eigh(metrics * np.outer(span, span))
    visible = values[:, 1] > 0
    rows, values, vectors = rows[visible], values[visible], vectors[visible]
    radii = np.maximum(values, values[:, 1:] / _MAX_ELONGATION**2) ** -0.5
    size = np.sqrt(radii.prod(axis=1, keepdims=True))
    radii /= size
    if not same_area and rows.size:
        radii *= np.clip(size / np.median(size), 1 / _MAX_ELONGATION, _MAX_ELONGATION)
    radii *= min(0.2 / np.sqrt(n_ellipses), 0.08)

    ax = get_axes(ax, *names)
    _scatter(ax, points, y, alpha=0.55)
    for (across, up), radius, frame in zip(points[rows], radii, vectors):
        axes, diameters, _ = np.linalg.svd(2 * span[:, None] * frame * radius)
        (cosine, _), (sine, _) = axes
        angle = np.degrees(np.arctan2(sine, cosine))
        ax.add_patch(Ellipse((across, up), *diameters, angle=angle, fill=False, lw=1.3, zorder=3))
    ax.autoscale_view()
    return ax


def plot_decision_regions(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    features: Sequence[int | str] = (0, 1),
    resolution: int = 150,
    ax: Axes | None = None,
) -> Axes:
    """Shade the plane of two features by the predicted class, and plot the data on it.

    Any other features are held at their medians in `X`.

    Parameters
    ----------
    model : any fitted classifier
    X : array-like of shape (n, d)
    y : array-like of shape (n,), optional
        Classes, shown by colour and marker.
    features : two column numbers or names, default=(0, 1)
    resolution : int, default=150
        Predictions along each side.
    ax : Axes, optional
    """
    classes = fitted(model, "classes_", "classes")
    check_scalar(resolution, "resolution", int, min_val=2)
    data, columns, names, points, span = _plane(X, y, features)
    margin = 0.05 * span
    low = points.min(axis=0) - margin
    high = points.max(axis=0) + margin
    corners, pixel = np.linspace(low, high, resolution, endpoint=False, retstep=True)
    centres = corners + pixel / 2
    grid = np.tile(np.median(data, axis=0), (resolution**2, 1))
    grid[:, columns] = np.stack(np.meshgrid(*centres.T), axis=-1).reshape(-1, 2)
    predicted = np.searchsorted(classes, model.predict(_like(X, grid)))

    ax = get_axes(ax, *names)
    shades = to_rgba_array(PALETTE, alpha=0.25).take(predicted, axis=0, mode="wrap")
    left, bottom = low
    right, top = high
    ax.imshow(
        shades.reshape(resolution, resolution, -1),
        extent=(left, right, bottom, top),
        origin="lower",
        aspect=ax.get_aspect(),
        interpolation="nearest",
    )
    _scatter(ax, points, y, known=classes)
    return ax


def plot_loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the loss at each iteration of the fit, from ``model.loss_history_``.

    Parameters
    ----------
    model : a fitted learner that iterates
    ax : Axes, optional
    """
    history = fitted(model, "loss_history_", "a loss history")
    ax = get_axes(ax, "iteration", "loss")
    ax.plot(history, **line_style(len(ax.lines)), marker="." if len(history) < 30 else None)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return ax


class _Plane(NamedTuple):
    """A table as an array, and the two of its columns that are drawn."""

    data: Array
    columns: list[int]
    names: list[object]
    #: The rows in those two columns, and the range of each; 1 if it is constant.
    points: Array
    span: Array


def _plane(X: Any, y: ArrayLike | None, features: Sequence[int | str]) -> _Plane:
    data = check_array(read_table(X), dtype=np.float64, ensure_min_features=2)
    check_consistent_length(data, y)
    places = range(data.shape[1])
    names = list(getattr(X, "columns", [f"feature {j}" for j in places]))
    numbers = dict(zip([*names, *places], [*places, *places]))
    columns = [numbers.get(feature, -1) for feature in features]
    if len(columns) != 2 or len({*columns} - {-1}) != 2:
        raise ValueError(
            f"features must name two different columns of X, or number them from 0 to "
            f"{places[-1]}, not {features!r}."
        )
    points = data[:, columns]
    span = np.ptp(points, axis=0)
    return _Plane(data, columns, [names[j] for j in columns], points, np.where(span, span, 1))


def _like(X: Any, rows: Array) -> Any:
    """Give `rows` the column names of `X`, so that the model can check them."""
    return type(X)(rows, columns=X.columns) if hasattr(X, "iloc") else rows


def _spread(points: Array, count: int) -> Array:
    """Return up to `count` rows, each the farthest from those before it."""
    row = np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()
    rows: list[np.intp] = []
    gap = np.full(len(points), np.inf)
    while len(rows) < count and gap.any():
        rows.append(row)
        gap = np.minimum(gap, np.linalg.norm(points - points[row], axis=1))
        row = gap.argmax()
    return np.array(rows)


def _scatter(
    ax: Axes,
    points: Array,
    y: ArrayLike | None,
    known: Sequence[Any] | Array = (),
    alpha: float = 1.0,
) -> None:
    """Draw the points by class; the `known` classes take the first styles, in their order."""
    across, up = points.T
    look: dict[str, Any] = {"s": 14, "linewidths": 0, "alpha": alpha}
    if y is None:
        ax.scatter(across, up, color="0.5", **look)
        return
    labels = column_or_1d(y)
    classes = dict.fromkeys([*known, *np.unique(labels)])
    handles = []
    for i, label in enumerate(classes):
        rows = labels == label
        handles.append(ax.scatter(across[rows], up[rows], **point_style(i), **look))
    if len(classes) <= _MAX_LEGEND:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        legend(ax, handles, classes, title="class", handletextpad=0, markerscale=1.5, **place)
