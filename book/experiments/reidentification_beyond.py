"""Attempts to improve on GOG with XQDA, on the splits of `reidentification`.

Every design and constant here was settled on the training people of VIPeR's split 0. Those
people are tested in other splits, so ``rank1_fresh`` scores only the probes that are not among
them. PRID450S played no part in any choice.
"""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageOps
from scipy.linalg import solve_triangular

import mmlbook
from mmlbook.book.experiments.reidentification import (
    DATASETS,
    RESULTS,
    coordinates,
    load,
    principal,
)
from mmlbook.evaluation import ranking_scores, run_experiment
from mmlbook.features import GOG_COLUMNS, GOGNormalizer, gog

PATH = RESULTS / "reidentification_beyond.csv"
SETTINGS = {"width": 0.5, "shrinkage": 12, "neighbours": 10, "discount": 0.5}
GROUPS = ("metrics", "local", "descriptors")


def mirrored_gog(images):
    """Average each image's descriptor with that of its mirror image."""
    return (gog(images, cache=True) + gog([image[:, ::-1] for image in images], cache=True)) / 2


@lru_cache(maxsize=1)
def more_descriptors(dataset):
    """Return mirrored descriptors of the images, and of copies with equalised histograms."""
    images = DATASETS[dataset]().images
    equalised = [np.asarray(ImageOps.equalize(Image.fromarray(image))) for image in images]
    return mirrored_gog(images), mirrored_gog(equalised)


def normalised(X, train):
    return GOGNormalizer().fit(X[train]).transform(X).astype(np.float32)


def whiten_strips(Z, a, b):
    """Whiten by the covariance of the matched differences Z[a] - Z[b], pooled over strips."""
    out = np.empty_like(Z)
    for columns in GOG_COLUMNS.values():
        strips = Z[:, columns].reshape(len(Z), 7, -1)
        d = strips.shape[2]
        V = (strips[a] - strips[b]).reshape(-1, d)
        scatter = V.T @ V
        scatter.flat[:: d + 1] += SETTINGS["shrinkage"] * np.trace(scatter) / d
        white = solve_triangular(np.linalg.cholesky(scatter), strips.reshape(-1, d).T, lower=True)
        out[:, columns] = white.T.reshape(len(Z), -1)
    return out


def discount_hubs(distances, to_strangers):
    """Handicap the gallery images that are near everybody, as judged from training images.

    `to_strangers` holds the squared distances from training images (rows) to the gallery.
    """
    usual = np.sort(to_strangers, axis=0)[: SETTINGS["neighbours"]].mean(axis=0)
    return distances - SETTINGS["discount"] * usual


def run(dataset, split, group):
    """Return a row of scores for each variant in a group."""
    X, people, cameras, splits = load(dataset)
    train, probes, gallery = splits[split]
    a, b = train[cameras[train] == 0], train[cameras[train] == 1]
    assert (people[a] == people[b]).all()

    def xqda(gram):
        """Embed every image, from its inner products with the training images."""
        Y = coordinates(gram, train)
        model = mmlbook.XQDA().fit(Y[train], people[train], cameras=cameras[train])
        return model.transform(Y)

    def squared(Y, rows=probes):
        return (
            (Y[rows] ** 2).sum(1)[:, None] + (Y[gallery] ** 2).sum(1) - 2 * Y[rows] @ Y[gallery].T
        )

    def gram(Z):
        return (Z @ Z[train].T).astype(np.float64)

    found = {}
    if group == "metrics":
        Z = normalised(X, train)
        grams = [gram(Z[:, columns]) for columns in GOG_COLUMNS.values()]
        found["XQDA"] = squared(xqda(sum(grams)))
        # Rows have squared length 4, so this is a Gaussian kernel with the same slope at zero.
        width = SETTINGS["width"]
        found["Kernel XQDA"] = squared(xqda(4 / width * np.exp(width * (sum(grams) / 4 - 1))))
        found["A metric per colour space"] = sum(squared(xqda(part)) for part in grams)
    elif group == "local":
        Y = principal(dataset, split)
        Y = mmlbook.XQDA(50).fit(Y[train], people[train], cameras=cameras[train]).transform(Y)
        found["XQDA, 50 directions"] = squared(Y)
        model = mmlbook.MMLLMF(8, gamma=4, k1=1, standardize=False).fit(Y[train], people[train])
        found["MML-LMF in those 50"] = model.pairwise_distances(Y[probes], Y[gallery])
    else:
        views = [normalised(view, train) for view in more_descriptors(dataset)]
        grams = [gram(view) for view in views]
        found["Mirror images"] = squared(xqda(grams[0]))
        found["and equalised copies"] = squared(xqda(sum(grams) / 2))
        Y = xqda(sum(gram(normalised(whiten_strips(view, a, b), train)) for view in views) / 2)
        found["and whitened strips"] = squared(Y)
        found["and hub discount"] = discount_hubs(squared(Y), squared(Y, a))

    fresh = ~np.isin(probes, splits[0][0]) if dataset == "VIPeR" else np.full(len(probes), True)
    rows = []
    for variant, D in found.items():
        cmc, precision = ranking_scores(D, people[probes], people[gallery], 10)
        unseen = ranking_scores(D[fresh], people[probes[fresh]], people[gallery], 1)[0]
        scores = {"rank1": cmc[0], "rank10": cmc[9], "mAP": precision, "rank1_fresh": unseen[0]}
        rows.append({"variant": variant} | {k: round(float(v), 4) for k, v in scores.items()})
    return rows


if __name__ == "__main__":
    tasks = [
        {"dataset": dataset, "split": split, "group": group}
        for dataset in DATASETS
        for split in range(10)
        for group in GROUPS
    ]
    run_experiment(run, tasks, PATH, settings=SETTINGS, n_jobs=-1, verbose=True)
