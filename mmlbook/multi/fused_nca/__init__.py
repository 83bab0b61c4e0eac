"""Local metric fusion on the neighbourhood likelihood."""

from .learner import FusedNCA

__all__ = ["FusedNCA"]
