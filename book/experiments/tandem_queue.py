"""KL divergence to the tandem queue's exact answers, on seen and on held-out states."""

from functools import lru_cache

import numpy as np
from scipy.special import rel_entr

from mmlbook import StateCounts
from mmlbook.book.experiments import state_baselines as rivals
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.simulation import TandemQueue, reached_within, wait_on_arrival

QUEUE = TandemQueue()
HORIZON, LONG_WAIT, FOLDS = 2.0, 4.0, 6
SIZES, SEEDS = (1_000, 10_000, 100_000, 1_000_000), range(5)
HINDSIGHT = "Euclidean, hindsight"


@lru_cache(maxsize=1)
def observe(question, n, seed):
    """Return the counts of n observations from one run, and the exact answer for their states."""
    if question == "full buffer":
        run = QUEUE.simulate(n / 3 + 200, seed)
        X, y = reached_within(run.times, run.states, run.states[:, 2] == QUEUE.buffer, HORIZON)
        counts = StateCounts(X[:n], y[:n])
        full = QUEUE.states[:, 2] == QUEUE.buffer
        return counts, QUEUE.exact_reached_within(counts.states, full, HORIZON)
    run = QUEUE.simulate(n + 200, seed)
    X, wait = wait_on_arrival(run.times, run.states, run.arrivals, run.departures)
    counts = StateCounts(X[:n], wait[:n] > LONG_WAIT)
    return counts, 1 - QUEUE.exact_wait_cdf(counts.states, LONG_WAIT)


def divergence(exact, estimate):
    """Return each state's KL divergence. Estimates stop at 0.001 and 0.999, to keep it finite."""
    estimate = np.clip(estimate, 0.001, 0.999)
    return rel_entr(exact, estimate) + rel_entr(1 - exact, 1 - estimate)


def folds(counts, seed):
    """Yield which states are held out, and the counts of the others."""
    fold = np.random.default_rng(seed).permutation(len(counts.states)) % FOLDS
    X, y, weights = counts.to_rows()
    for k in range(FOLDS):
        yield fold == k, StateCounts(X, y, weights * (fold != k)[counts.table.tocoo().row])


def compare(question, n, seed, methods=(*rivals.METHODS, HINDSIGHT)):
    """Score each method by its divergence, averaged over the states in proportion to visits."""
    counts, exact = observe(question, n, seed)
    states, share = counts.states, counts.visits / counts.visits.sum()
    rows = []
    for method in methods:
        if method == HINDSIGHT:
            # Not a method: the best single bandwidth for all folds, given the exact answers.
            held_out = 0.0
            for test, train in folds(counts, seed):
                maps, widths = rivals.euclidean_maps(train), rivals.BANDWIDTHS
                p = np.vstack(
                    [rivals.kernel_estimates(train, L, states[test], widths) for L in maps]
                )
                held_out += divergence(exact[test], p) @ share[test]
            rows.append({"method": method, "held_out": held_out.min(), "seen": None})
            continue
        fit, estimate = rivals.METHODS[method], np.empty(len(states))
        for test, train in folds(counts, seed):
            estimate[test] = fit(train)(states[test])
        held_out, seen = (divergence(exact, p) @ share for p in (estimate, fit(counts)(states)))
        rows.append({"method": method, "held_out": held_out, "seen": seen})
    return rows


def trial(question, n, seed, method):
    return compare(question, n, seed, [method])


def depends(method, **_):
    return HORIZON, LONG_WAIT, FOLDS, rivals.learners(method)


TASKS = [
    {"question": question, "n": n, "seed": seed, "method": method}
    for question in ("full buffer", "long wait")
    for n in SIZES
    for seed in SEEDS
    for method in (*rivals.METHODS, HINDSIGHT)
]
STORED = [Stored("tandem_queue", trial, TASKS, depends)]

if __name__ == "__main__":
    main(STORED)
