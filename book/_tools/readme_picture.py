"""Draw the README's picture: one metric against FusedNCA's several, on synthetic regions.

Run ``python book/_tools/readme_picture.py``.
"""

from pathlib import Path

import matplotlib.pyplot as plt

from mmlbook import FusedNCA
from mmlbook.datasets import make_regions
from mmlbook.plotting import plot_local_metrics

BOOK = Path(__file__).parents[1]


def main():
    X, y, _ = make_regions(1000, n_regions=2, n_stripes=6, gap=0.25, random_state=0)
    model = FusedNCA().fit(X, y)
    panels = {"One metric": model.at_step(-1), f"FusedNCA chose {model.n_metrics_}": model}

    plt.style.use("mmlbook.plotting.book")
    plt.rcParams["lines.markersize"] = 3
    figure, axes = plt.subplots(1, 2, figsize=(8, 2.2), sharex=True, sharey=True)
    for ax, (title, fitted) in zip(axes, panels.items()):
        plot_local_metrics(fitted, X, y, n_ellipses=16, ax=ax)
        ax.get_legend().remove()
        ax.set(title=title, aspect="equal")
        ax.set_axis_off()
    figure.savefig(BOOK / "_static" / "readme.png", dpi=100, metadata={"Software": None})


if __name__ == "__main__":
    main()
