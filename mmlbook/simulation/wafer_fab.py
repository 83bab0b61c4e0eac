"""A small re-entrant wafer fab in SimPy, and an example of how to log a model's state."""

from collections.abc import Generator
from typing import Any

import numpy as np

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
#: Each group's machines, and the lots that one machine needs before it starts.
_GROUPS = {"furnace": (2, 3), "implanter": (2, 1), "stepper": (1, 1)}
#: Mean hours of processing between breakdowns, and mean hours of repair.
_BREAKDOWNS = {"implanter": (25.0, 4.0), "stepper": (40.0, 3.0)}
_FEATURES = (
    *(f"queue_{step + 1}" for step in range(len(_ROUTE))),
    *(f"{group}s_busy" for group in _GROUPS),
    *(f"{group}s_down" for group in _BREAKDOWNS),
)


def simulate_wafer_fab(
    duration: float, random_state: int | None = None, *, release_rate: float = 0.9
) -> Trajectory:
    """Run a six-step wafer fab from empty, and return its log. Needs SimPy.

    Lots are released in a Poisson stream and visit furnace, implanter, stepper, implanter,
    furnace and stepper. Each of two furnaces runs full batches of three lots at the same step.
    The two implanters and the one stepper break down. A free machine takes the latest step that
    has work. Processing times are gamma with a 25% spread; the rest are exponential.

    The state has 11 columns: the queue for each step, the busy machines of each group, and the
    implanters and steppers under repair. It omits how long each job has run, so it is not Markov.
    The model is synthetic: Laidler et al. do not publish theirs.

    Parameters
    ----------
    duration : float
        Hours to simulate.
    random_state : int, optional
        The seed. Different seeds give independent replications.
    release_rate : float
        Lots per hour. From about 1.2 the fab cannot keep up, and its queues grow without end.
    """
    try:
        import simpy
    except ImportError as error:
        raise ImportError("The wafer fab needs SimPy: pip install simpy.") from error
    if not (0 < duration < np.inf and 0 < release_rate < np.inf):
        raise ValueError("duration and release_rate must be positive and finite.")
    rng = np.random.default_rng(random_state)
    env = simpy.Environment()
    queues: list[list[int]] = [[] for _ in _ROUTE]
    busy, down = dict.fromkeys(_GROUPS, 0), dict.fromkeys(_BREAKDOWNS, 0)
    log: dict[float, list[int]] = {}
    arrivals: list[float] = []
    departures: list[float] = []

    def record() -> None:
        """Call this after every change. Of several changes at one time, the last stands."""
        log[env.now] = [*map(len, queues), *busy.values(), *down.values()]

    def dispatch() -> None:
        for step in reversed(range(len(_ROUTE))):
            group = _ROUTE[step][0]
            machines, batch = _GROUPS[group]
            while len(queues[step]) >= batch and busy[group] + down.get(group, 0) < machines:
                busy[group] += 1
                env.process(process(step, queues[step][:batch]))
                del queues[step][:batch]
        record()

    def process(step: int, lots: list[int]) -> Generator[Any, Any, None]:
        group, mean_hours = _ROUTE[step]
        hours = rng.gamma(16, mean_hours / 16)
        yield env.timeout(hours)
        busy[group] -= 1
        for lot in lots:
            if step + 1 < len(_ROUTE):
                queues[step + 1].append(lot)
            else:
                departures[lot] = env.now
        if group in _BREAKDOWNS and rng.exponential(_BREAKDOWNS[group][0]) < hours:
            down[group] += 1
            dispatch()
            yield env.timeout(rng.exponential(_BREAKDOWNS[group][1]))
            down[group] -= 1
        dispatch()

    def release() -> Generator[Any, Any, None]:
        while True:
            yield env.timeout(rng.exponential(1 / release_rate))
            queues[0].append(len(arrivals))
            arrivals.append(env.now)
            departures.append(np.nan)
            dispatch()

    record()
    env.process(release())
    env.run(until=duration)
    record()
    times, states = np.array(list(log), dtype=np.float64), np.array(list(log.values()))
    return Trajectory(times, states, _FEATURES, np.array(arrivals), np.array(departures))
