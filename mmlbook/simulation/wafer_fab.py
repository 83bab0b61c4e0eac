"""A small re-entrant wafer fab in SimPy, and an example of how to log a model's state."""

from collections.abc import Generator
from itertools import pairwise
from typing import Any

import numpy as np

from ..inputs.parameters import COUNT, POSITIVE
from .trajectory import Trajectory

#: Each step's machine group and mean hours. Every lot visits every group twice.
_ROUTE = (
    ("furnace", 2.2),
    ("implanter", 0.6),
    ("stepper", 0.45),
    ("implanter", 0.8),
    ("furnace", 2.5),
    ("stepper", 0.3),
)
_STEPS = range(len(_ROUTE))
#: Each group's machines, and the lots that one machine needs before it starts.
_GROUPS = {"furnace": (2, 3), "implanter": (2, 1), "stepper": (1, 1)}
#: Mean hours of processing between breakdowns, and mean hours of repair.
_BREAKDOWNS = {"implanter": (25.0, 4.0), "stepper": (40.0, 3.0)}
_FEATURES = (
    *(f"queue_{step + 1}" for step in _STEPS),
    *(f"{group}s_busy" for group in _GROUPS),
    *(f"{group}s_down" for group in _BREAKDOWNS),
)


class _Area:
    """The lots that queue for each step, and the machines busy or under repair."""

    def __init__(self) -> None:
        self.following: _Area | None = None  # Where lots go after the last step.
        self.queues: list[list[int]] = [[] for _ in _ROUTE]
        self.busy = dict.fromkeys(_GROUPS, 0)
        self.down = dict.fromkeys(_BREAKDOWNS, 0)

    def state(self) -> list[int]:
        return [*map(len, self.queues), *self.busy.values(), *self.down.values()]


def simulate_wafer_fab(
    duration: float, random_state: int | None = None, *, release_rate: float = 0.9, n_areas: int = 1
) -> Trajectory:
    """Run a six-step wafer fab from empty, and return its log. Needs SimPy.

    Lots are released in a Poisson stream and visit furnace, implanter, stepper, implanter,
    furnace and stepper. Each of two furnaces runs full batches of three lots at the same step.
    The two implanters and the one stepper break down. A free machine takes the latest step that
    has work. Processing times are gamma with a 25% spread; the rest are exponential.

    The state has 11 columns: the queue for each step, the busy machines of each group, and the
    implanters and steppers under repair. It omits how long each job has run, so it is not Markov.
    The model is synthetic.

    Parameters
    ----------
    duration : float
        Hours to simulate.
    random_state : int, optional
        The seed. Different seeds give independent replications.
    release_rate : float
        Lots per hour. From about 1.2 the fab cannot keep up, and its queues grow without end.
    n_areas : int, default=1
        Lots pass through this many such areas in turn, each with machines and 11 columns of its
        own. Nine areas give 54 steps and 99 columns.
    """
    import simpy

    POSITIVE.check("duration", duration)
    POSITIVE.check("release_rate", release_rate)
    COUNT.check("n_areas", n_areas)
    rng = np.random.default_rng(random_state)
    env = simpy.Environment()
    areas = [_Area() for _ in range(n_areas)]
    for area, following in pairwise(areas):
        area.following = following
    entrance = areas[0]
    log: dict[float, list[int]] = {}
    arrivals: list[float] = []
    departures: list[float] = []

    def record() -> None:
        """Call this after every change. Of several changes at one time, the last stands."""
        log[env.now] = [count for area in areas for count in area.state()]

    def dispatch(area: _Area) -> None:
        """Start every job that a free machine can take."""
        for step in reversed(_STEPS):
            group, _ = _ROUTE[step]
            machines, batch = _GROUPS[group]
            working = machines - area.down.get(group, 0)
            queue = area.queues[step]
            while len(queue) >= batch and area.busy[group] < working:
                area.busy[group] += 1
                env.process(process(area, step, queue[:batch]))
                del queue[:batch]
        record()

    def process(area: _Area, step: int, lots: list[int]) -> Generator[Any, Any, None]:
        group, mean_hours = _ROUTE[step]
        hours = rng.gamma(16, mean_hours / 16)
        yield env.timeout(hours)
        area.busy[group] -= 1
        next_step = step + 1
        if next_step in _STEPS:
            area.queues[next_step] += lots
        elif area.following:
            area.following.queues[0] += lots
            dispatch(area.following)
        else:
            for lot in lots:
                departures[lot] = env.now
        if group in _BREAKDOWNS:
            between_failures, repair = _BREAKDOWNS[group]
            if rng.exponential(between_failures) < hours:
                area.down[group] += 1
                dispatch(area)
                yield env.timeout(rng.exponential(repair))
                area.down[group] -= 1
        dispatch(area)

    def release() -> Generator[Any, Any, None]:
        while True:
            yield env.timeout(rng.exponential(1 / release_rate))
            entrance.queues[0].append(len(arrivals))
            arrivals.append(env.now)
            departures.append(np.nan)
            dispatch(entrance)

    record()
    env.process(release())
    env.run(until=duration)
    record()
    times = np.fromiter(log, np.float64)
    states = np.array(list(log.values()))
    prefixes = [f"area_{a + 1}_" for a in range(n_areas)] if n_areas > 1 else [""]
    names = tuple(prefix + name for prefix in prefixes for name in _FEATURES)
    return Trajectory(times, states, names, np.array(arrivals), np.array(departures))
