"""Protocols and scores for any estimator."""

from mmlbook.core.pipelines import pair_distances
from mmlbook.evaluation.comparison import Comparison, compare
from mmlbook.evaluation.experiment import run_experiment
from mmlbook.evaluation.forecasts import censoring_weights, forecast_scores
from mmlbook.evaluation.ranks import Ranking, rank_methods
from mmlbook.evaluation.reidentification import (
    ReidentificationResult,
    evaluate_reidentification,
    ranking_scores,
    reidentification_splits,
)
from mmlbook.evaluation.retrieval import retrieval_scores
from mmlbook.evaluation.splits import benchmark_split, repeated_splits
from mmlbook.evaluation.verification import (
    VerificationResult,
    evaluate_verification,
    verification_pairs,
)

__all__ = [
    "Comparison",
    "Ranking",
    "ReidentificationResult",
    "VerificationResult",
    "benchmark_split",
    "censoring_weights",
    "compare",
    "evaluate_reidentification",
    "evaluate_verification",
    "forecast_scores",
    "pair_distances",
    "rank_methods",
    "ranking_scores",
    "reidentification_splits",
    "repeated_splits",
    "retrieval_scores",
    "run_experiment",
    "verification_pairs",
]
