"""Metric learning with one metric, several metrics, or stochastic outcomes."""
