"""Metric learning with one metric, several metrics, or stochastic outcomes."""

from .core.saving import load, save
from .lineup import compare
from .multi.mmllmf import MMLLMF
from .single.anml import ANML
from .single.gmml import GMML
from .single.kissme import KISSME
from .single.nca import NCA
from .single.xqda import XQDA
from .stochastic.classifier import StochasticNCA
from .stochastic.counts import StateCounts
from .stochastic.regressor import StochasticNCARegressor

__all__ = [
    "MMLLMF",
    "ANML",
    "GMML",
    "KISSME",
    "NCA",
    "StateCounts",
    "StochasticNCA",
    "StochasticNCARegressor",
    "XQDA",
    "compare",
    "load",
    "save",
]
