"""Plots of fitted models and of results. Each draws on ``ax``, or a new figure, and returns it."""

from mmlbook.plotting.models import (
    plot_decision_regions,
    plot_fusion_path,
    plot_local_metrics,
    plot_loss_curve,
)

__all__ = [
    "plot_decision_regions",
    "plot_fusion_path",
    "plot_local_metrics",
    "plot_loss_curve",
]
