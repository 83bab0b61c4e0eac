"""Protocols and scores for any estimator."""

from mmlbook.evaluation.experiment import run_experiment
from mmlbook.evaluation.splits import benchmark_split, repeated_splits

__all__ = [
    "benchmark_split",
    "repeated_splits",
    "run_experiment",
]
