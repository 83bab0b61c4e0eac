"""Seeded simulators, and helpers that turn any time-stamped log into states and outcomes."""

from .tandem import TandemQueue
from .trajectory import Trajectory, reached_within, wait_on_arrival
from .wafer_fab import simulate_wafer_fab

__all__ = ["TandemQueue", "Trajectory", "reached_within", "simulate_wafer_fab", "wait_on_arrival"]
