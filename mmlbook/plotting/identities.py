"""Curves for re-identification and verification."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mmlbook.evaluation.reidentification import ReidentificationResult
from mmlbook.evaluation.verification import VerificationResult
from mmlbook.kernels.types import Array
from mmlbook.plotting._style import draw_curves, get_axes, legend


def plot_cmc(
    results: ReidentificationResult | Mapping[Any, ReidentificationResult],
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw mean CMC curves, with each rank-1 rate in the legend, best first.

    `results` is what `evaluate_reidentification` returns, or a dict of such results by name.
    """
    ax = get_axes(ax, "Rank", "Share of probes matched")
    _draw(ax, results, _cmc, "Rank 1")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 5, 10]))
    return ax


def plot_verification_roc(
    results: VerificationResult | Mapping[Any, VerificationResult],
    *,
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw ROC curves averaged over the folds, with each mean AUC in the legend, best first.

    `results` is what `evaluate_verification` returns, or a dict of such results by name.
    `log` spreads out the low false-accept rates, where strong features differ.
    """

    def roc(result: VerificationResult) -> tuple[Array, float]:
        curve = np.array([result.false_accept_rates, result.true_accept_rates.mean(axis=0)])
        return curve[:, 1:] if log else curve, result.auc.mean()

    ax = get_axes(ax, "False-accept rate", "True-accept rate")
    _draw(ax, results, roc, "AUC")
    ax.set_xscale("log" if log else "linear")
    return ax


def _cmc(result: ReidentificationResult) -> tuple[Any, float]:
    rates = result.cmc.mean(axis=0)
    return (np.arange(rates.size) + 1, rates), rates[0]


def _draw(ax: Axes, results: Any, curve_and_score: Callable[[Any], Any], title: str) -> None:
    """Style the curves in the order given, and list them by score beside the axes."""
    named = results if isinstance(results, Mapping) else {"": results}
    curves, scores = zip(*map(curve_and_score, named.values()))
    labels = [f"{score:.3f}  {name}".strip() for name, score in zip(named, scores)]
    entries = zip(scores, draw_curves(ax, curves), labels)
    _, lines, texts = zip(*sorted(entries, key=lambda entry: -entry[0]))
    legend(ax, lines, texts, title=title, alignment="left", loc="upper left", bbox_to_anchor=(1, 1))
    ax.margins(x=0.01)
    ax.grid(True)
