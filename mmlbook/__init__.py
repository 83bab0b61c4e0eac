"""Metric learning with one metric, several metrics, or stochastic outcomes."""

import importlib as _importlib
import typing as _typing

from .deep.adapter.learner import EmbeddingAdapter
from .deep.classifier import DeepNCA
from .deep.regressor import DeepNCARegressor
from .inputs.scaling import OutlierWarning
from .multi.cmml import CMML
from .multi.fused_nca import FusedNCA
from .multi.gnsml import GNSML
from .multi.lift import LIFT
from .multi.local_scml import LocalSCML
from .multi.mmllmf import MMLLMF
from .multi.mmlmnn import MMLMNN
from .saving.files import load, save
from .single.anml import ANML
from .single.cdml import CDML
from .single.covariance import Covariance
from .single.gmml import GMML
from .single.itml import ITML
from .single.kissme import KISSME
from .single.lfda import LFDA
from .single.lmnn import LMNN
from .single.lsml import LSML
from .single.mahalanobis import Mahalanobis
from .single.mlkr import MLKR
from .single.mmc import MMC
from .single.nca import NCA
from .single.pair_learner import PairLearner
from .single.rca import RCA
from .single.scml import SCML
from .single.sdml import SDML
from .single.xqda import XQDA
from .stochastic.classifier import StochasticNCA
from .stochastic.counts import StateCounts
from .stochastic.regressor import StochasticNCARegressor
from .verifier import PairVerifier

if _typing.TYPE_CHECKING:
    from .lineup import compare
    from .table1 import compare_with_table1

__all__ = [
    "ANML",
    "CDML",
    "CMML",
    "Covariance",
    "DeepNCA",
    "DeepNCARegressor",
    "EmbeddingAdapter",
    "FusedNCA",
    "GMML",
    "GNSML",
    "ITML",
    "KISSME",
    "LFDA",
    "LIFT",
    "LMNN",
    "LSML",
    "LocalSCML",
    "MLKR",
    "MMC",
    "MMLLMF",
    "MMLMNN",
    "Mahalanobis",
    "NCA",
    "OutlierWarning",
    "PairLearner",
    "PairVerifier",
    "RCA",
    "SCML",
    "SDML",
    "StateCounts",
    "StochasticNCA",
    "StochasticNCARegressor",
    "XQDA",
    "compare",
    "compare_with_table1",
    "load",
    "save",
]


def __getattr__(name: str) -> object:
    """Import a subpackage when it is first named, so that matplotlib loads only if it is used."""
    if name in ("datasets", "equations", "evaluation", "features", "plotting", "simulation"):
        return _importlib.import_module(f"{__name__}.{name}")
    if module := {"compare": "lineup", "compare_with_table1": "table1"}.get(name):
        return getattr(_importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
