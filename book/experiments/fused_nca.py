"""FusedNCA's ablation on the development sets, and its test of locality on synthetic data.

Run ``python -m experiments.fused_nca``. The defaults were chosen on other splits
(seeds 100 to 103) and on another synthetic draw (seed 0).
"""

from pathlib import Path

from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mmlbook import LMNN, NCA, FusedNCA, Mahalanobis
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.datasets import DEVELOPMENT_SETS, make_regions
from mmlbook.evaluation import benchmark_split

RESULTS = Path(__file__).parents[1] / "results"
SPLITS = dict.fromkeys(DEVELOPMENT_SETS, 5) | {"waveform": 1}
#: Regions, features, stripes per unit length, and training rows.
LAYOUTS = {
    "two regions": (2, 2, 10, 500),
    "three regions": (3, 2, 8, 700),
    "four regions": (4, 6, 4, 1000),
    "fine stripes in noise": (2, 4, 8, 1000),
}


@quietly()
def ablation(dataset, seed, peers=True):
    """Add FusedNCA's parts one at a time; every score but the last two is by 3-NN."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)

    def score(model):
        return model.fit(X_train, y_train).score(X_test, y_test)

    model = FusedNCA(n_neighbors=3).fit(X_train, y_train)
    path = model.score_path(X_test, y_test)
    voted = model.set_params(n_neighbors=None).score_path(X_test, y_test)
    row = {
        "euclidean": score(Mahalanobis()),
        "likelihood": score(FusedNCA(1, penalty=0, temperature=1, n_neighbors=3)),
        "penalty": path[-1],
        "local": path[0],
        "fusion": path[model.path_.step],
        "vote": voted[model.path_.step],
        "one_metric_vote": voted[-1],
        "n_metrics": model.n_metrics_,
    }
    if peers:
        peer = StandardScaler(), NeighborhoodComponentsAnalysis()
        row["sklearn_nca"] = score(make_pipeline(*peer, Mahalanobis(standardize=False)))
        row["forest"] = score(RandomForestClassifier(random_state=seed))
    return row


@quietly()
def locality(dataset, seed):
    """Compare FusedNCA with single metrics where each region has a direction of its own."""
    regions, features, stripes, rows = LAYOUTS[dataset]
    X, y, _ = make_regions(rows + 1000, regions, features, n_stripes=stripes, random_state=seed)
    train, test = (X[:rows], y[:rows]), (X[rows:], y[rows:])
    model = FusedNCA().fit(*train)
    return {
        "regions": regions,
        "features": features,
        "stripes": stripes,
        "n_metrics": model.n_metrics_,
        "fusednca": model.score(*test),
        "one_metric": model.at_step(-1).score(*test),
        "nca": NCA().fit(*train).score(*test),
        "lmnn": LMNN().fit(*train).score(*test),
        "euclidean": Mahalanobis().fit(*train).score(*test),
    }


def is_current():
    """Say whether the stored rows were made with today's defaults and constants."""
    return not any(file.stale() for file in STORED)


STORED = [
    Stored(
        "fused_locality",
        locality,
        [{"dataset": name, "seed": seed} for name in LAYOUTS for seed in range(1, 6)],
        lambda dataset, seed: (FusedNCA(), Mahalanobis(), NCA(), LMNN(), LAYOUTS[dataset]),
    ),
    Stored(
        "fused_ablation",
        ablation,
        [{"dataset": name, "seed": seed} for name, n in SPLITS.items() for seed in range(n)],
        lambda **_: (FusedNCA(), Mahalanobis()),
    ),
]

if __name__ == "__main__":
    main(STORED)
