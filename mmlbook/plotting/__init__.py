"""Plots of fitted models and of results. Each draws on ``ax``, or a new figure, and returns it."""

__all__: list[str] = []
