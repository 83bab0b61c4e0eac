"""A pretrained network's features beside GOG, on the splits of `reidentification`.

The recipe was designed on the training people of each set's split 0. Those people are tested in
other splits, so ``rank1_fresh`` scores only the probes that are not among them.
"""

from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from mmlbook import XQDA
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.book.experiments.reidentification import DATASETS, RANKS, RESULTS, load
from mmlbook.evaluation import ranking_scores
from mmlbook.features import GOGNormalizer, NetworkNormalizer, gog, network

PATH = RESULTS / "reidentification_network.csv"
STRIPS = {"shape": (224, 98), "grid": (4, 1)}

GOG = GOGNormalizer(), slice(0, 27622)
NETWORK = NetworkNormalizer(STRIPS["grid"]), slice(27622, None)
UNWHITENED = make_pipeline(StandardScaler(with_std=False), Normalizer()), NETWORK[1]
METHODS = {
    "Network, Euclidean": make_pipeline(make_column_transformer(UNWHITENED)),
    "Network, XQDA": make_pipeline(make_column_transformer(UNWHITENED), XQDA()),
    "Whitened network, XQDA": make_pipeline(make_column_transformer(NETWORK), XQDA()),
    "GOG and whitened network, XQDA": make_pipeline(make_column_transformer(GOG, NETWORK), XQDA()),
}


@lru_cache(maxsize=1)
def descriptors(dataset):
    """Return each image's GOG descriptor, followed by its network features."""
    images = DATASETS[dataset]().images
    return np.hstack([load(dataset)[0], network(images, **STRIPS, cache=True)])


def run(dataset, split, method):
    """Return one method's CMC curve and mean average precision on one split."""
    X, (_, people, cameras, splits) = descriptors(dataset), load(dataset)
    train, probes, gallery = splits[split]
    model = clone(METHODS[method])
    told = {"xqda__cameras": cameras[train]} if "xqda" in model.named_steps else {}
    model.fit(X[train], people[train], **told)
    distances = cdist(model.transform(X[probes]), model.transform(X[gallery]))
    cmc, precision = ranking_scores(distances, people[probes], people[gallery])
    fresh = ~np.isin(probes, splits[0][0])
    unseen = ranking_scores(distances[fresh], people[probes[fresh]], people[gallery])[0][0]
    return dict(zip(["rank1_fresh", "mAP", *RANKS], np.r_[unseen, precision, cmc].round(4)))


TASKS = [
    {"dataset": dataset, "split": split, "method": method}
    for dataset in DATASETS
    for split in range(10)
    for method in METHODS
]


def prepare():
    """Fill the cache once, and not in every worker."""
    for loader in DATASETS.values():
        network(loader().images, **STRIPS, cache=True, verbose=True)


def depends(method, **_):
    return gog, network, STRIPS, METHODS[method]


STORED = [Stored("reidentification_network", run, TASKS, depends, prepare=prepare)]

if __name__ == "__main__":
    main(STORED)
