"""The data of the speed benchmark. Each function returns ``X, X_test, y, y_test``."""

import numpy as np
from scipy.sparse import csr_array

from mmlbook.book.experiments import speed_stochastic
from mmlbook.evaluation import benchmark_split


def letter(rows, features, rng):
    """Letter. Features past its own 16 are noise."""
    X, X_test, y, y_test = benchmark_split("letter", 0)
    X, X_test = (np.c_[A, rng.normal(size=(len(A), features - 16))] for A in (X[:rows], X_test))
    return X, X_test, y[:rows], y_test


def segment(rows, features, rng):
    return benchmark_split("segment", 0)


def jittered(rows, features, rng):
    """Letter's training rows over and over, with Gaussian noise of half their integer step."""
    X, X_test, y, y_test = benchmark_split("letter", 0)
    copied = np.arange(rows) % len(X)
    return X[copied] + rng.normal(0, 0.5, (rows, features)), X_test, y[copied], y_test


def normal(rows, features, rng):
    """Synthetic: standard normal rows, in which ten classes each shift a tenth of the features."""
    y = np.arange(rows + min(rows, 2000)) % 10
    X = rng.normal(size=(len(y), features))
    X += 0.3 * (np.arange(features) % 10 == y[:, None])
    return X[:rows], X[rows:], y[:rows], y[rows:]


def normal32(rows, features, rng):
    X, X_test, y, y_test = normal(rows, features, rng)
    return X.astype(np.float32), X_test.astype(np.float32), y, y_test


def sparse(rows, features, rng):
    """The largest hundredth or so of the entries of `normal`."""
    X, X_test, y, y_test = normal(rows, features, rng)
    return csr_array(X * (X > 2.4)), csr_array(X_test * (X_test > 2.4)), y, y_test


def binary(rows, features, rng, noise=0.0):
    """Synthetic: a few binary features, so that every row has thousands of copies."""
    X = rng.integers(0, 2, (2 * rows, features))
    y = (X[:, 0] + (rng.random(len(X)) < 0.2)) % 2
    X = X + noise * rng.normal(size=X.shape)
    return X[:rows], X[rows:], y[:rows], y[rows:]


def binary_jittered(rows, features, rng):
    return binary(rows, features, rng, noise=0.01)


def million_observations(rows, features, rng):
    X, y = speed_stochastic.million_observations()
    return X, X[:1000], y, y[:1000]  # Only the fit's time and memory are of interest.


def many_states(rows, features, rng):
    X, y = speed_stochastic.many_states()
    return X, X[:1000], y, y[:1000]
