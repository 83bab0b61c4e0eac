"""Protocols and scores for any estimator."""

from mmlbook.evaluation.comparison import Comparison, compare
from mmlbook.evaluation.experiment import run_experiment
from mmlbook.evaluation.ranks import Ranking, rank_methods
from mmlbook.evaluation.splits import benchmark_split, repeated_splits

__all__ = [
    "Comparison",
    "Ranking",
    "benchmark_split",
    "compare",
    "rank_methods",
    "repeated_splits",
    "run_experiment",
]
