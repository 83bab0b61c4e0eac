"""The equations that the chapters derive, to check and to build on.

`fit` calls all but three, and those are short wrappers of what it does call: `lmnn_objective`
evaluates LMNN's loss once, `initial_biases` multiplies out the factors that MML-LMF keeps, and
`lemma1_inverse` is for one group where MML-LMF inverts all at once.

They take clean arrays, and check nothing: rows are float64, and classes are integers from 0.
"""
# ruff: noqa: F401

from .core.constraints import Constraints, Triplets
from .core.likelihood import Likelihood
from .core.linalg import class_covariances
from .deep.adapter.objectives import contrastive_loss
from .deep.objectives import neighbour_loss
from .kernels.dense import all_pairs_objective
from .kernels.pairs import PairList
from .multi.cmml import cmml_objective
from .multi.fused_nca.path import fused_objective
from .multi.gnsml import gnsml_objective
from .multi.lift import lift_objective
from .multi.local_scml import local_scml_objective
from .multi.mmllmf.equations import global_objective, initial_biases, lemma1_inverse, update_biases
from .single.anml import anml_objective
from .single.itml import itml_solve
from .single.lmnn import lmnn_objective
from .single.lsml import lsml_objective
from .single.mlkr import mlkr_objective
from .single.mmc import mmc_objective
from .single.nca import nca_objective
from .single.scml import scml_objective

__all__ = [name for name in dir() if not name.startswith("_")]
