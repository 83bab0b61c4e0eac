"""Synthetic problems in a plane on which one metric will not do, and a picture of a fit to them.

A problem is a function from a seed to ``X_train, X_test, y_train, y_test``.
"""

import numpy as np

from mmlbook.datasets import make_regions
from mmlbook.plotting import plot_local_metrics

TEST_ROWS = 600


def regions(seed, n=240):
    """Two classes in stripes, which run a different way in each of three separate squares."""
    X, y, _ = make_regions(n + TEST_ROWS, n_regions=3, n_stripes=6, gap=0.5, random_state=seed)
    return X[:n], X[n:], y[:n], y[n:]


def lattice(seed, n=100):
    """One class along three horizontal lines, and the other along three vertical ones."""
    rng, y = np.random.default_rng(seed), np.arange(n + TEST_ROWS) % 2
    X = rng.uniform(-1, 1, (len(y), 2))
    X[np.arange(len(y)), 1 - y] = rng.choice([-0.6, 0, 0.6], len(y)) + rng.normal(0, 0.015, len(y))
    return X[:n], X[n:], y[:n], y[n:]


def horseshoe(seed, n=200):
    """Five classes, one after another along an arc."""
    rng, size = np.random.default_rng(seed), n + TEST_ROWS
    angle, radius = rng.uniform(-2.4, 2.4, size), rng.uniform(0.85, 1.15, (size, 1))
    X = radius * np.column_stack([np.sin(angle), np.cos(angle)])
    y = np.digitize(angle, np.linspace(-2.4, 2.4, 6)[1:-1])
    return X[:n], X[n:], y[:n], y[n:]


def accuracies(model, problem, seed=0, n_samples=3):
    """Return the test accuracy on each of several samples of a problem."""
    samples = map(problem, range(seed, seed + n_samples))
    return np.array([model.fit(X, y).score(X_new, y_new) for X, X_new, y, y_new in samples])


def stripe_class(points, region, n_stripes):
    """Return the class that `make_regions` gives to points of one of three squares, about 0."""
    angle = np.pi * region / 3
    return np.floor(points @ [np.cos(angle), np.sin(angle)] * n_stripes) % 2


def shade_stripes(ax, n_stripes=6, gap=0.5):
    """Shade the true stripes of three regions in the colours of their classes."""
    side = np.linspace(-0.5, 0.5, 200)
    square = np.stack(np.meshgrid(side, side), axis=-1)
    for region in range(3):
        x, y = (1 + gap) * np.array([region % 2, region // 2])
        classes = stripe_class(square, region, n_stripes)
        ax.contourf(
            side + x, side + y, classes, [-0.5, 0.5, 1.5], colors=["#cfe5f3", "#fbdc9a"], zorder=0
        )
    ax.set(xlim=(-0.65, 1.65 + gap), ylim=(-0.65, 1.65 + gap))


def show(ax, model, problem, seed=0, title="", n_ellipses=15):
    """Fit `model` to one sample, draw its metrics as ellipses, and return its test accuracy."""
    X, X_test, y, y_test = problem(seed)
    accuracy = model.fit(X, y).score(X_test, y_test)
    plot_local_metrics(model, X, y, n_ellipses=n_ellipses, ax=ax).get_legend().remove()
    if problem is regions:
        shade_stripes(ax)
    ax.set(title=f"{title}accuracy {accuracy:.2f}", aspect="equal")
    ax.set_axis_off()
    return accuracy
