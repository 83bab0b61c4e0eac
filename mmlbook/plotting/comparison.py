"""Pictures of a comparison: scores by method, ranks over data sets, and scores against time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from mmlbook.evaluation.comparison import Comparison
from mmlbook.evaluation.ranks import rank_methods
from mmlbook.plotting._style import BLUE, ORANGE, SKY_BLUE, get_axes, label_ticks


def plot_comparison(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Draw each method's score on every split, with its mean and deviation; the best on top.

    Parameters
    ----------
    comparison : Comparison
        What ``compare`` returned.
    ax : Axes, optional
    """
    ax = get_axes(ax, f"Test {comparison.scoring.replace('_', ' ')}")
    scores, means = comparison.scores, comparison.scores.mean(axis=0)
    order = np.argsort(-means.round(12), kind="stable")[::-1]
    rows = np.argsort(order)
    spread = np.linspace(-0.25, 0.25, len(scores) + 2)[1:-1, None]
    ax.scatter(scores, rows + spread, s=10, color=SKY_BLUE, linewidths=0)
    ax.errorbar(means, rows, xerr=scores.std(axis=0), fmt="D", color="k", ms=4, lw=1)
    label_ticks(ax.yaxis, np.take(comparison.methods, order))
    ax.grid(axis="x")
    return ax


def plot_critical_difference(
    scores: ArrayLike, methods: Sequence[str], *, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """Draw average ranks, joining methods that Nemenyi's test cannot separate (Demšar, 2006).

    Each method has a row, the best on top, so that long names stay legible. The vertical bars on
    the right join the methods whose ranks lie within one critical difference.

    Parameters
    ----------
    scores : array-like of shape (n_sets, n_methods)
        Higher is better.
    methods : sequence of str
        A name for each column.
    alpha : float, default=0.05
    ax : Axes, optional
    """
    ranking = rank_methods(scores, alpha)
    k, difference, names = len(ranking.ranks), ranking.critical_difference, np.array([*methods])
    if names.size != k:
        raise ValueError(f"There are {names.size} names for {k} columns of scores.")
    order = np.argsort(ranking.ranks, kind="stable")
    ranks, rows = ranking.ranks[order], np.arange(k)
    reach = ranks + difference

    ax = get_axes(ax, f"Average rank (critical difference {difference:.2f})")
    ax.axvspan(ranks[0], min(*reach, k), color=SKY_BLUE, alpha=0.2, lw=0)
    ax.hlines(rows, 1, ranks, color="0.75", lw=0.8)
    ax.plot(ranks, rows, "o", color=BLUE, clip_on=False)
    for row, rank in enumerate(ranks):
        ax.annotate(f"{rank:.1f}", (rank, row), (6, 0), textcoords="offset points", va="center")

    last = np.searchsorted(ranks, reach, side="right") - 1
    first = np.flatnonzero((last > rows) & (np.diff(last, prepend=-1) > 0))
    step = (k - 1) / 25
    *places, right = k + step * np.arange(3, first.size + 4)
    ax.vlines(places, first - 0.2, last[first] + 0.2, color="k", lw=2.5)
    ax.set(xlim=(1, right), ylim=(k - 0.4, -0.6))
    ax.set_xticks(np.arange(1, k + 1, 1 + k // 11))
    label_ticks(ax.yaxis, names[order])
    return ax


def plot_score_against_time(
    scores: ArrayLike, seconds: ArrayLike, methods: Sequence[str], ax: Axes | None = None
) -> Axes:
    """Draw each method's mean score against its mean time, on a logarithmic axis.

    A line joins the methods that no quicker method beats. The names stand in the right margin.

    Parameters
    ----------
    scores, seconds : array-like of shape (n_runs, n_methods) or (n_methods,)
        For example, those of a ``Comparison``. Times under a millisecond are drawn as one.
    methods : sequence of str
    ax : Axes, optional
    """
    score, cost = (np.atleast_2d(np.asarray(a, float)).mean(axis=0) for a in (scores, seconds))
    names = [*methods]
    if not len(names) == score.size == cost.size:
        raise ValueError("scores and seconds must each have one column for each method.")
    cost = np.maximum(cost, 1e-3)
    by_cost = np.lexsort((-score, cost))
    is_front = score[by_cost] >= np.maximum.accumulate(score[by_cost])
    front = by_cost[is_front]

    ax = get_axes(ax, "CPU seconds", "Test score")
    ax.step(cost[front], score[front], where="post", color=ORANGE, lw=1.2)
    ax.plot(cost, score, "o", color=BLUE)
    heights = (rankdata(score, "ordinal") - 0.5) / score.size
    for name, x, y, height in zip(names, cost, score, heights):
        ax.annotate(
            name,
            (x, y),
            (1.03, height),
            textcoords="axes fraction",
            va="center",
            fontsize="small",
            parse_math=False,
            arrowprops={"arrowstyle": "-", "color": "0.75", "lw": 0.6, "relpos": (0, 0.5)},
            zorder=1,
        )
    ax.set_xscale("log")
    return ax
