"""A tandem queue with blocking: a compiled simulator, and exact answers from its Markov chain."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import expm_multiply, spsolve

from ..inputs.parameters import COUNT, NON_NEGATIVE, POSITIVE, number
from ..inputs.rows import distinct_rows
from ..kernels.jit import jit
from ..kernels.types import Array
from .trajectory import Trajectory

_MAX_EXACT_STATES = 5000

#: A step of a Markov chain: the station that a customer leaves, the next node, and the rate.
#: The station is -1 for an arrival, and the node is None where the chain ends.
_Move = tuple[int, Any, float]


@dataclass(frozen=True)
class TandemQueue:
    """Stations in a row, each with a few servers and a finite first-come-first-served buffer.

    Customers arrive in a Poisson stream and are lost if the first station is full. Service times
    are exponential. While a station is full, the one before it is blocked: its servers keep
    their customers but pause. A customer's wait is the whole time from arrival to departure.

    The state has two columns per station: the queue, and the servers that hold a customer.
    The defaults give 4 columns and 36 states, as in the example of Laidler et al., whose own
    parameters are not published. Exact answers are refused beyond 5,000 states.

    Parameters
    ----------
    arrival_rate : float
        Arrivals per unit of time.
    service_rates : tuple of float
        The rate of one server, for each station.
    servers, buffer : int
        The servers, and the places in the queue, at each station.

    Examples
    --------
    >>> from mmlbook.simulation import TandemQueue
    >>> queue = TandemQueue(servers=1)
    >>> queue.exact_mean_wait([[0, 0, 0, 0]]).round(2)
    array([2.])
    """

    arrival_rate: float = 1.6
    service_rates: tuple[float, ...] = (1.0, 1.0)
    servers: int = 2
    buffer: int = 3

    def __post_init__(self) -> None:
        if np.ndim(self.service_rates) != 1 or not self._n_stations:
            raise ValueError("service_rates must hold a rate for each station.")
        for rate in self.arrival_rate, *self.service_rates:
            POSITIVE.check("arrival_rate, and each of service_rates,", rate)
        COUNT.check("servers", self.servers)
        number(lambda v: v >= 0, "an integer of at least 0", Integral).check("buffer", self.buffer)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the columns of a state."""
        stations = range(1, self._n_stations + 1)
        return tuple(f"{what}_{s}" for s in stations for what in ("queue", "busy"))

    @property
    def states(self) -> Array:
        """Every possible state, sorted, of shape (m, d)."""
        return self._features(np.array(self._occupancies()))

    def simulate(self, duration: float, random_state: int | None = None) -> Trajectory:
        """Run the queue from empty for `duration` units of time, and return its log."""
        POSITIVE.check("duration", duration)
        rng = np.random.default_rng(random_state)
        arrivals = np.sort(rng.uniform(0, duration, rng.poisson(self.arrival_rate * duration)))
        n, stations = len(arrivals), self._n_stations
        work = rng.exponential(size=(n, stations)) / self.service_rates
        most_events = n * (stations + 1) + 2
        times, occupancy = np.zeros(most_events), np.zeros((most_events, stations), np.int64)
        admitted, departures = np.zeros(n, np.bool_), np.full(n, np.nan)
        log = times, occupancy, admitted, departures
        logged = _run(arrivals, work, self.servers, self._capacity, float(duration), *log)
        states = self._features(occupancy[:logged])
        return Trajectory(
            times[:logged], states, self.feature_names, arrivals[admitted], departures[admitted]
        )

    def exact_reached_within(self, X: ArrayLike, condition: ArrayLike, horizon: float) -> Array:
        """Return the chance, from each state in `X`, that a condition holds within `horizon`.

        `condition` says whether it holds in each of `states`. The answer is a matrix exponential
        of the chain in which those states are absorbing.
        """
        nodes = self._occupancies()
        holds = np.asarray(condition, dtype=bool)
        n_states = len(nodes)
        if holds.shape != (n_states,):
            raise ValueError(f"condition needs a value for each of the {n_states} states.")
        moves = {n: () if absorbing else self._moves(n) for n, absorbing in zip(nodes, holds)}
        generator, _ = _generator(moves)
        return _evolve(generator, holds, horizon)[self._locate(X)]

    def exact_mean_wait(self, X: ArrayLike) -> Array:
        """Return the expected wait of a customer who finds each state in `X`, by a linear solve."""
        generator, inside, start = self._follow_customer(X)
        return spsolve(-generator, inside)[start]

    def exact_wait_cdf(self, X: ArrayLike, wait: float) -> Array:
        """Return the chance that a customer who finds each state in `X` leaves within `wait`."""
        generator, inside, start = self._follow_customer(X)
        return 1 - _evolve(generator, inside, wait)[start]

    @property
    def _n_stations(self) -> int:
        return len(self.service_rates)

    @property
    def _capacity(self) -> int:
        """The most customers at one station."""
        return int(self.servers + self.buffer)

    def _occupancies(self) -> list[tuple[int, ...]]:
        levels = self._capacity + 1
        n_states = levels**self._n_stations
        if n_states > _MAX_EXACT_STATES:
            raise ValueError(
                f"This queue has {n_states:,} states, and exact answers stop at "
                f"{_MAX_EXACT_STATES:,}: use fewer stations or places, or simulate."
            )
        return list(product(range(levels), repeat=self._n_stations))

    def _features(self, occupancy: Array) -> Array:
        busy = np.minimum(occupancy, self.servers)
        return np.stack([occupancy - busy, busy], axis=2).reshape(len(occupancy), -1)

    def _locate(self, X: ArrayLike) -> Array:
        """Return the place of each row of `X` in `states`."""
        known = self.states
        n_states, d = known.shape
        rows = np.asarray(X, dtype=np.float64)
        if rows.shape[1:] == (d,):
            distinct, place = distinct_rows(np.vstack([known, rows]))
            if len(distinct) == n_states:
                return place[n_states:]
        raise ValueError(f"X must hold states of this queue, with columns {self.feature_names}.")

    def _moves(self, n: tuple[int, ...]) -> Iterator[_Move]:
        """Yield the moves from the occupancy `n` to others."""
        rates = [rate * min(count, self.servers) for rate, count in zip(self.service_rates, n)]
        for s, rate in enumerate([self.arrival_rate, *rates], -1):
            after = tuple(count - (k == s) + (k == s + 1) for k, count in enumerate(n))
            if rate and max(after) <= self._capacity:
                yield s, after, rate

    def _customer_moves(self, n: tuple[int, ...], station: int, ahead: int) -> Iterator[_Move]:
        """Yield the moves from the occupancy `n`, with a customer's place in it."""
        busy, following = min(n[station], self.servers), station + 1
        for s, after, rate in self._moves(n):
            if s != station:
                yield s, (after, station, ahead), rate
                continue
            share = rate / busy
            for server in range(busy):
                if server != ahead:
                    yield s, (after, s, ahead - (server < ahead)), share
                elif following < self._n_stations:  # Our customer moves on.
                    yield s, (after, following, n[following]), share
                else:
                    yield s, None, share

    def _follow_customer(self, X: ArrayLike) -> tuple[sparse.csc_array, Array, Array]:
        """Return the chain on (occupancy, a customer's station, those ahead there).

        Also return a 1 for each node, and the node at which each row of `X` starts.
        """
        occupancies = self._occupancies()
        moves = {
            (n, station, ahead): self._customer_moves(n, station, ahead)
            for n in occupancies
            for station, count in enumerate(n)
            for ahead in range(count)
        }
        generator, number = _generator(moves)
        starts = [number.get(((first + 1, *rest), 0, first), -1) for first, *rest in occupancies]
        start = np.take(starts, self._locate(X))
        if -1 in start:
            raise ValueError(
                "A customer who finds the first station full is lost, and has no wait."
            )
        return generator, np.ones(len(moves)), start


def _generator(moves: Mapping[Any, Iterable[_Move]]) -> tuple[sparse.csc_array, dict[Any, int]]:
    """Return the rate matrix of the moves from each node, and each node's row in it."""
    number = {node: i for i, node in enumerate(moves)}
    n = len(moves)
    matrix = sparse.dok_array((n, n))
    for node, i in number.items():
        for _, target, rate in moves[node]:
            matrix[i, i] -= rate
            if target is not None:
                matrix[i, number[target]] += rate
    return matrix.tocsc(), number


def _evolve(generator: sparse.csc_array, indicator: Array, time: float) -> Array:
    NON_NEGATIVE.check("The time", time)
    return np.clip(expm_multiply(generator * time, indicator.astype(np.float64)), 0, 1)


@jit
def _run(
    arrivals: Array,
    work: Array,
    servers: int,
    capacity: int,
    end: float,
    times: Array,
    occupancy: Array,
    admitted: Array,
    departures: Array,
) -> int:
    """Play out the events into the last four arrays, and return how many rows were logged.

    Each customer has their own clock: the `work` left at each station.
    """
    n, stations = work.shape
    line = np.zeros((stations, capacity), np.int64)
    count = np.zeros(stations + 1, np.int64)  # The extra station is the exit, which is never full.
    serving = np.zeros(stations, np.int64)
    now = 0.0
    coming = 0
    logged = 1
    is_over = False
    while not is_over:
        due = arrivals[coming] if coming < n else end
        step = max(due - now, 0.0)
        station = -1
        server = 0
        for s in range(stations):
            blocked = count[s + 1] >= capacity
            busy = serving[s] = 0 if blocked else min(count[s], servers)
            for k in range(busy):
                left = work[line[s, k], s]
                if left < step:
                    step = left
                    station = s
                    server = k
        for s in range(stations):
            for k in range(serving[s]):
                work[line[s, k], s] -= step
        if station >= 0:
            now = min(now + step, due)
            customer = line[station, server]
            count[station] -= 1
            for k in range(server, count[station]):
                line[station, k] = line[station, k + 1]
        else:
            now = due
            customer = coming
            coming += 1
            is_over = customer == n
            if not is_over:
                if count[0] == capacity:
                    continue
                admitted[customer] = True
        following = station + 1
        if following == stations:
            departures[customer] = now
        elif not is_over:
            line[following, count[following]] = customer
            count[following] += 1
        times[logged] = now
        for s in range(stations):
            occupancy[logged, s] = count[s]
        logged += 1
    return logged
