"""A call centre whose callers hang up, and the exact distribution of their wait."""

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from ..inputs.parameters import COUNT, POSITIVE
from ..kernels.types import Array


@dataclass(frozen=True)
class CallCentre:
    """One first-come, first-served queue with exponential times: the Erlang A model.

    Parameters
    ----------
    agents : int, default=5
    mean_gap : float, default=36.0
        The mean time between calls. Think of the times as seconds.
    mean_service : float, default=180.0
    mean_patience : float, default=300.0
        How long a caller will wait before hanging up, on average.

    Examples
    --------
    >>> from mmlbook.simulation import CallCentre
    >>> centre = CallCentre()
    >>> list(centre.simulate(3600, random_state=0))
    ['arrival', 'start', 'end']
    >>> centre.exact_wait_cdf(waiting=[0, 3], in_service=[5, 5], t=60).round(2)
    array([0.81, 0.13])
    """

    agents: int = 5
    mean_gap: float = 36.0
    mean_service: float = 180.0
    mean_patience: float = 300.0

    def __post_init__(self) -> None:
        COUNT.check("agents", self.agents)
        for name in "mean_gap", "mean_service", "mean_patience":
            POSITIVE.check(name, getattr(self, name))

    def simulate(self, duration: float, random_state: int | None = None) -> dict[str, Array]:
        """Take calls for `duration`, from empty, and see them all through.

        Returns the columns ``arrival``, ``start`` and ``end`` of a record per call, ready for
        `pandas.DataFrame`. A caller who hung up has NaN for ``start``.
        """
        POSITIVE.check("duration", duration)
        rng = np.random.default_rng(random_state)
        n = rng.poisson(duration / self.mean_gap)
        arrival = np.sort(rng.uniform(0, duration, n))
        service = rng.exponential(self.mean_service, n)
        start = np.full(n, np.nan)
        end = arrival + rng.exponential(self.mean_patience, n)
        free_at = [0.0] * self.agents
        for call, (arrived, length, hangs_up) in enumerate(zip(arrival, service, end)):
            if (free := free_at[0]) <= hangs_up:
                answered = start[call] = max(arrived, free)
                left = end[call] = answered + length
                heapq.heapreplace(free_at, left)
        return {"arrival": arrival, "start": start, "end": end}

    def exact_wait_cdf(self, waiting: ArrayLike, in_service: ArrayLike, t: float) -> Array:
        """Return the chance that a caller who finds this state, and holds on, is answered by `t`.

        With k callers ahead the queue moves at rate ``agents / mean_service + k / mean_patience``.
        The wait W adds up those stages, so ``exp(-W / mean_patience)`` is beta-distributed.
        """
        shape = self.agents * self.mean_patience / self.mean_service
        chance = betainc(np.add(waiting, 1), shape, -np.expm1(-t / self.mean_patience))
        return np.where(np.less(in_service, self.agents), 1.0, chance)
