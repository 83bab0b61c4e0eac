"""Protocols and scores for any estimator."""

from ..core.exports import export as _export
from ..core.pipelines import pair_distances as pair_distances
from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .experiment import run_experiment as run_experiment
from .forecasts import censoring_weights as censoring_weights
from .forecasts import forecast_scores as forecast_scores
from .ranks import Ranking as Ranking
from .ranks import rank_methods as rank_methods
from .reidentification import ReidentificationResult as ReidentificationResult
from .reidentification import evaluate_reidentification as evaluate_reidentification
from .reidentification import ranking_scores as ranking_scores
from .reidentification import reidentification_splits as reidentification_splits
from .retrieval import retrieval_scores as retrieval_scores
from .splits import benchmark_split as benchmark_split
from .splits import repeated_splits as repeated_splits
from .verification import VerificationResult as VerificationResult
from .verification import evaluate_verification as evaluate_verification
from .verification import verification_pairs as verification_pairs

_export(globals())
