"""Metric learning with one metric, several metrics, or stochastic outcomes."""

from .core.saving import load, save
from .single.gmml import GMML
from .single.kissme import KISSME
from .single.xqda import XQDA
from .stochastic.classifier import StochasticNCA
from .stochastic.counts import StateCounts
from .stochastic.regressor import StochasticNCARegressor

__all__ = [
    "GMML",
    "KISSME",
    "XQDA",
    "StateCounts",
    "StochasticNCA",
    "StochasticNCARegressor",
    "load",
    "save",
]
