"""Scores of a search: are the nearest rows of a query those of its class?"""

from typing import Any

import numpy as np

from ..core.ranking import average_precision_at_r, ranked
from ..inputs.parameters import COUNT, one_of
from ..inputs.reading import read_table, read_target
from ..kernels.blocks import block_rows, map_blocks, threads
from ..kernels.types import Array


def _vectors(X: Any, name: str, cosine: bool) -> Array:
    X = read_table(X).astype(np.float64)
    if not np.isfinite(X).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    if cosine:
        lengths = np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
        X /= np.where(lengths > 0, lengths, 1)
    return X


def retrieval_scores(
    queries: Any,
    labels: Any,
    gallery: Any = None,
    gallery_labels: Any = None,
    *,
    k: int = 10,
    metric: str = "cosine",
    n_jobs: int | None = None,
) -> dict[str, float]:
    """Search a gallery for each query, exactly and in blocks, and score the ranked results.

    A result is relevant if it has the query's label, and R is the number of such rows. Queries
    with none are left out.

    Parameters
    ----------
    queries : array-like of shape (n, d)
        Vectors, such as the output of a learner's `transform`.
    labels : array-like of shape (n,)
    gallery : array-like of shape (m, d), optional
        The vectors to search. By default, or if they are the queries themselves, each query
        searches the others.
    gallery_labels : array-like of shape (m,), optional
    k : int, default=10
        The depth of recall and of nDCG.
    metric : {"cosine", "euclidean"}, default="cosine"
        Use "euclidean" for every learner but `EmbeddingAdapter`.
    n_jobs : int, optional
        Threads. The result does not depend on them.

    Returns
    -------
    dict
        Means over the queries, and ``"n_queries"``, how many were scored.

        - ``"precision_at_1"``: whether the first result is relevant.
        - ``"recall_at_k"``: whether any of the first `k` is, as metric learning uses the term.
        - ``"r_precision"``: the share of the first R that are.
        - ``"map_at_r"``: the average precision over the first R (Musgrave et al. 2020).
        - ``"ndcg_at_k"``: the discounted gain of the first `k`, over the best possible.

    Examples
    --------
    >>> from mmlbook.evaluation import retrieval_scores
    >>> gallery = [[1.0], [2.0], [3.0]]
    >>> scores = retrieval_scores([[0.0]], ["a"], gallery, ["a", "b", "a"], metric="euclidean")
    >>> scores["precision_at_1"], scores["map_at_r"]
    (1.0, 0.5)
    """
    COUNT.check("k", k)
    one_of("cosine", "euclidean").check("metric", metric)
    if (gallery is None) != (gallery_labels is None):
        raise ValueError("Give both gallery and gallery_labels, or neither.")
    own, cosine = gallery is None, metric == "cosine"
    Q = _vectors(queries, "queries", cosine)
    G = Q if own else _vectors(gallery, "gallery", cosine)
    own = own or np.array_equal(Q, G)
    if Q.shape[1] != G.shape[1]:
        raise ValueError(f"queries have {Q.shape[1]} columns, and the gallery has {G.shape[1]}.")
    labels = read_target(labels, len(Q), "labels")
    known = labels if gallery is None else read_target(gallery_labels, len(G), "gallery_labels")
    classes, codes, sizes = np.unique(known, return_inverse=True, return_counts=True)
    numbers = {label: number for number, label in enumerate(classes)}
    wanted = np.array([numbers.get(label, -1) for label in labels])
    relevant = np.where(wanted < 0, 0, sizes[wanted] - (wanted == codes if own else 0))
    scored = np.flatnonzero(relevant)
    if not len(scored):
        raise ValueError("No query has a row of its own label to find. Are the labels spelt alike?")
    centre, offsets = np.zeros(G.shape[1]), np.zeros(len(G))
    if not cosine:  # |q - g|^2 / 2 is |g|^2 / 2 - q.g, but for a constant.
        centre = G.mean(axis=0)
        G = G - centre
        offsets = np.einsum("ij,ij->i", G, G) / 2

    def block(a: int, b: int) -> Array:
        rows = scored[a:b]
        R, D = relevant[rows], offsets - (Q[rows] - centre) @ G.T
        if own:
            D[np.arange(len(rows)), rows] = np.inf
        depth = min(max(k, R.max()), len(G) - own)
        hits = codes[ranked(D, depth)] == wanted[rows, None]
        discounts = 1 / np.log2(np.arange(min(k, depth)) + 2)
        return np.array(
            [
                hits[:, 0],
                hits[:, :k].any(axis=1),
                np.cumsum(hits, axis=1)[np.arange(len(rows)), R - 1] / R,
                average_precision_at_r(hits, R),
                hits[:, :k] @ discounts / np.cumsum(discounts)[np.minimum(R, k) - 1],
            ]
        ).sum(axis=1)

    with threads(n_jobs):
        totals = np.sum(list(map_blocks(block, len(scored), block_rows(len(G), 2**21))), axis=0)
    names = "precision_at_1", "recall_at_k", "r_precision", "map_at_r", "ndcg_at_k"
    return dict(zip(names, (totals / len(scored)).tolist())) | {"n_queries": len(scored)}
