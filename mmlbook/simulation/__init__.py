"""Seeded simulators, and helpers that turn any time-stamped log into states and outcomes."""

from ..core.exports import export as _export
from .call_centre import CallCentre as CallCentre
from .records import states_on_arrival as states_on_arrival
from .tandem import TandemQueue as TandemQueue
from .trajectory import Trajectory as Trajectory
from .trajectory import reached_within as reached_within
from .trajectory import wait_on_arrival as wait_on_arrival
from .wafer_fab import simulate_wafer_fab as simulate_wafer_fab

_export(globals())
