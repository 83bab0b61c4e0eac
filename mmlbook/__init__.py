"""Metric learning with one metric, several metrics, or stochastic outcomes."""

from .core.saving import load, save

__all__ = [
    "load",
    "save",
]
