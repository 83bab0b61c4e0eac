"""Multiple metric learning via local metric fusion (Guo et al. 2023)."""

from .learner import MMLLMF

__all__ = ["MMLLMF"]
