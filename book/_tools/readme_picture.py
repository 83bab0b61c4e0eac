"""Draw the picture of the README and the front page: a panel for each of their three examples.

Run ``python book/_tools/readme_picture.py``.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA

from mmlbook import MMLLMF, DeepNCA, StochasticNCARegressor
from mmlbook.datasets import load_credit
from mmlbook.plotting import plot_local_metrics
from mmlbook.simulation import TandemQueue, wait_on_arrival

BOOK = Path(__file__).parents[1]
#: What an arrival finds: the queue and the busy servers of one station, then of the other.
ARRIVALS = {"empty": [0, 0, 0, 0], "crowded": [2, 2, 1, 2]}


def draw_metric(ax):
    """MML-LMF's ellipses on three synthetic classes that lie in slanted bands."""
    X = np.random.default_rng(0).uniform([-1.3, -1], [1.3, 1], (240, 2))
    y = np.digitize(X[:, 1] - 0.6 * X[:, 0], [-0.4, 0.4])
    plot_local_metrics(MMLLMF().fit(X, y), X, y, n_ellipses=9, ax=ax)
    ax.get_legend().remove()
    ax.set(title="A learned distance", xlabel="three classes", ylabel="", xticks=[], yticks=[])


def draw_waits(ax):
    """The forecast distribution of a wait, from two states, beside the exact one."""
    queue = TandemQueue()
    run = queue.simulate(5000, random_state=0)
    states, waits = wait_on_arrival(run.times, run.states, run.arrivals, run.departures)
    model = StochasticNCARegressor().fit(states, waits)
    times = np.linspace(0, 10, 60)
    for name, state in ARRIVALS.items():
        ax.plot(times, 1 - model.predict_cdf([state], times)[0], label=name)
    exact = np.array([queue.exact_wait_cdf(list(ARRIVALS.values()), time) for time in times])
    ax.plot(times, 1 - exact, "k:", linewidth=1, label=["exact", "_"])
    ax.set(title="A queue's wait", xlabel="time", ylabel="chance of longer", yticks=[0, 0.5, 1])
    ax.legend(handlelength=1, borderaxespad=0)


def draw_table(ax):
    """Held-out applications for credit, on the two main axes of DeepNCA's map."""
    table = load_credit()
    X, y = table.drop(columns="Status"), table["Status"]
    model = DeepNCA().fit(X[:2000], y[:2000])
    points = PCA(2).fit_transform(model.transform(X[2000:2500]))
    for status, marker in ("good", "o"), ("bad", "s"):
        ax.plot(*points[y[2000:2500] == status].T, marker, markersize=2, label=status)
    ax.set(title="A raw table, mapped", xlabel="applications for credit", xticks=[], yticks=[])
    ax.legend(handlelength=0.5, borderaxespad=0, markerscale=2, loc="upper left")


def main():
    plt.style.use("mmlbook.plotting.book")
    plt.rcParams["lines.markersize"] = 3
    figure, axes = plt.subplots(1, 3, figsize=(8, 2.2))
    for ax, draw in zip(axes, (draw_metric, draw_waits, draw_table)):
        draw(ax)
    figure.savefig(BOOK / "_static" / "readme.png", dpi=120, metadata={"Software": None})


if __name__ == "__main__":
    main()
