"""Two large synthetic workloads for `StochasticNCA`. Each function returns ``X, y``."""

import numpy as np

from mmlbook.simulation import TandemQueue, wait_on_arrival


def million_observations(seed=0):
    """Long stays in a four-station queue: a million customers, who find 1,080 states."""
    queue, parts = TandemQueue(1.7, (1.0, 1.0, 1.0, 1.0)), []
    for replication in range(20):
        run = queue.simulate(40_000, 20 * seed + replication)
        X, wait = wait_on_arrival(run.times, run.states, run.arrivals, run.departures)
        parts.append((X[:50_000], wait[:50_000] > 8))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def many_states(seed=0, n_states=50_000):
    """Distinct states of eight queues, each seen once, with a law along two directions."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(8**8, n_states, replace=False)
    X = np.column_stack(np.unravel_index(codes, (8,) * 8)).astype(float)
    return X, rng.random(n_states) < true_probability(X)


def true_probability(X):
    """The law behind `many_states`."""
    return 1 / (1 + np.exp(-(2 - 0.12 * (X[:, 0] - X[:, 1]) ** 2 + 0.4 * (X[:, 2] + X[:, 3] - 7))))
