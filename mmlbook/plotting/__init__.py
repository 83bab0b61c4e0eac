"""Plots of fitted models and of results. Each draws on ``ax``, or a new figure, and returns it."""

from ..core.exports import export as _export
from .comparison import plot_comparison as plot_comparison
from .comparison import plot_critical_difference as plot_critical_difference
from .comparison import plot_score_against_time as plot_score_against_time
from .forecasts import plot_calibration as plot_calibration
from .forecasts import plot_explanation as plot_explanation
from .identities import plot_cmc as plot_cmc
from .identities import plot_verification_roc as plot_verification_roc
from .models import plot_decision_regions as plot_decision_regions
from .models import plot_fusion_path as plot_fusion_path
from .models import plot_local_metrics as plot_local_metrics
from .models import plot_loss_curve as plot_loss_curve
from .sliders import slider as slider
from .stochastic import plot_components as plot_components
from .stochastic import plot_nearest_state_roc as plot_nearest_state_roc
from .stochastic import plot_projected_states as plot_projected_states

_export(globals())
