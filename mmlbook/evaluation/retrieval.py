"""Scores of a search: are the nearest rows of a query the relevant ones?"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from ..core.ranking import average_precision_at_r
from ..inputs.judgements import read_rows
from ..inputs.labels import distinct_labels, read_target
from ..inputs.parameters import COUNT, one_of
from ..inputs.reading import read_table
from ..kernels.blocks import block_rows, map_blocks, run_blocks, threads
from ..kernels.dense import spaced_rows
from ..kernels.gathered import fill_screen, gathered_distances
from ..kernels.types import Array

#: For each query, the gallery rows that are relevant to it, rising, and their grades.
Judged = list[tuple[Array, Array]]

#: The screen has this many sets of rows for each result that is wanted. A query then measures about
#: one row in so many exactly, which costs far less than the screen.
_SETS_PER_RESULT = 1024

#: What a query's scores are called. With labels, the last score is not reported.
_SCORES_BY_LABEL = "precision_at_1", "recall_at_k", "r_precision", "map_at_r", "ndcg_at_k"
_SCORES_BY_RELEVANCE = (
    "precision_at_1",
    "success_at_k",
    "r_precision",
    "map_at_r",
    "ndcg_at_k",
    "recall_at_k",
)


def _squared_norms(X: Array) -> Array:
    n, d = X.shape
    squares = gathered_distances(X, np.ones(n), np.arange(n), np.zeros(d))
    if not np.isfinite(squares).all():
        raise ValueError("The queries or the gallery contain NaN or infinity.")
    return squares


class _Search:
    """An exact search: products in float32 screen the gallery, and float64 measures the rest.

    Unlike an `Index` it never copies the gallery, and serves best where no tree skips any row.
    """

    def __init__(self, queries: Any, gallery: Any, cosine: bool) -> None:
        Q, G = read_table(queries), read_table(gallery)
        (n, d), (_, width) = Q.shape, G.shape
        if d != width:
            raise ValueError(f"queries have {d} columns, and the gallery has {width}.")
        squares = np.append(_squared_norms(Q), _squared_norms(G))
        units = np.where(cosine, squares, squares.max())
        own, self.factors = np.split(np.where(units > 0, units, np.inf) ** -0.5, [n])
        self.Q, self.G = Q * own[:, None], G
        sample = spaced_rows(G, 256) * spaced_rows(self.factors, 256)[:, None]
        self.centre = np.median(sample, axis=0)
        self.spread = np.median(np.square(sample - self.centre).sum(axis=1))
        self.zero = cosine & (self.factors == 0)  # It has a cosine of 0, and so a distance of 2.

    def _screen(self, centred: Array, n_sets: int) -> Array:
        """Return each query's least ``|g|^2 / 2 - q.g`` over each set of the gallery's rows g.

        That is half the squared distance, less a constant. Row j is in the set ``j % n_sets``.
        """
        n, d = centred.shape
        left = np.c_[-centred, np.ones(n)].astype(np.float32)
        least = np.full((n, n_sets), np.inf, np.float32)

        def block(a: int, b: int) -> None:
            height = b - a
            right = np.empty((height, d + 1), np.float32)
            for start in range(a, len(self.G), n_sets):
                rows = slice(start, start + height)
                size = fill_screen(
                    self.G[rows], self.factors[rows], self.zero[rows], self.centre, right
                )
                part = least[:, a : a + size]
                np.minimum(part, left @ right[:size].T, out=part)

        run_blocks(block, n_sets, 1024)
        return least

    def nearest(self, queries: Array, depths: Array, n_sets: int) -> Iterator[tuple[Array, Array]]:
        """Yield the rows that may lie within each query's depth, and their squared distances."""
        m, d = self.G.shape
        points = self.Q[queries]
        centred = points - self.centre
        sizes = 3 * np.vecdot(centred, centred)
        starts = np.arange(0, m, n_sets)[:, None]
        for point, size, least, depth in zip(points, sizes, self._screen(centred, n_sets), depths):
            # The minima of fewer, larger sets also bound the last row wanted, and sort sooner.
            fewer = min(8 * depth + 500, n_sets)
            minima = least[: n_sets - n_sets % fewer].reshape(-1, fewer).min(axis=0)
            bound = np.partition(minima, depth)[depth]
            magnitude = size + 2 * abs(bound)
            rounding = 5e-7 * (d + 4) * magnitude + 1e-35
            rows = starts + np.flatnonzero(least <= np.float32(bound + rounding))
            rows = rows[rows < m]
            distances = gathered_distances(self.G, self.factors, rows, point)
            yield rows, distances + self.zero[rows]


def _same_label(labels: Any, gallery_labels: Any, n: int, m: int) -> Judged:
    labels, known = read_target(labels, n, "labels"), read_target(gallery_labels, m, "labels")
    classes, codes = distinct_labels(known)
    order, grades = np.argsort(codes, kind="stable"), np.ones(m)
    stops = np.bincount(codes).cumsum().tolist()
    run_of_class = dict(zip(classes, pairwise([0, *stops])))
    runs = (run_of_class.get(label, (0, 0)) for label in labels)
    return [(order[a:b], grades[a:b]) for a, b in runs]


def _read_relevance(relevance: Any, n: int, m: int) -> Judged:
    if isinstance(relevance, Mapping):
        read_rows([[query] for query in relevance], n, 1, "relevance, by its keys,")
        relevance = [relevance.get(query, []) for query in range(n)]
    is_matrix = issparse(relevance) or getattr(relevance, "shape", ()) == (n, m)
    if is_matrix or all(np.shape(one) == (m,) for one in relevance):
        grades = csr_array(read_table(relevance, accept_sparse=True))
    else:
        listed = [
            one
            if isinstance(one, Mapping)
            else dict.fromkeys(one if np.iterable(one) else [one], 1)
            for one in relevance
        ]
        rows = read_rows([[row] for one in listed for row in one], m, 1, "relevance")[:, 0]
        values = [grade for one in listed for grade in one.values()]
        starts = np.cumsum([0, *map(len, listed)])
        grades = csr_array((values, rows, starts), (len(listed), m), dtype=float)
    if grades.shape != (n, m) or not np.isfinite(grades.data).all():
        raise ValueError(f"relevance needs finite grades for {n} queries and {m} gallery rows.")
    grades = grades.maximum(0).sorted_indices()
    grades.eliminate_zeros()
    return [(grades.indices[a:b], grades.data[a:b]) for a, b in pairwise(grades.indptr)]


def retrieval_scores(
    queries: Any,
    labels: Any = None,
    gallery: Any = None,
    gallery_labels: Any = None,
    *,
    relevance: Any = None,
    query_rows: Any = None,
    k: int = 10,
    metric: str = "cosine",
    n_jobs: int | None = None,
) -> dict[str, float]:
    """Search a gallery for each query, exactly and in blocks, and score the ranked results.

    A result is relevant if it has the query's label, or a positive grade in `relevance`. R is the
    number of such rows, and queries with none are left out. A query never finds itself. Of rows
    that are equally far, the less relevant come first, so that their order cannot flatter a score.

    Parameters
    ----------
    queries : array-like of shape (n, d)
        Vectors, such as the output of a learner's `transform`.
    labels : array-like of shape (n,), optional
    gallery : array-like of shape (m, d), optional
        The vectors to search. By default each query searches the others.
    gallery_labels : array-like of shape (m,), optional
    relevance : list, dict, or array or sparse matrix of shape (n, m), optional
        Judgements, in place of labels. For each query, in a list or by its number in a dict, give
        the relevant gallery rows, or ``{row: grade}``. A matrix holds the grades.
    query_rows : int or array-like of shape (n,), optional
        The gallery row that each query is, or -1 for none. By default a query is taken to be a
        row with its vector, but for rounding, and its label. Only one such row is left out, and
        never one that `relevance` judges relevant.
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
        - ``"ndcg_at_k"``: the discounted gain of the first `k`, over the best possible. A row's
          gain is its grade, as in trec_eval.

        With `relevance`, the names are those of search: ``"recall_at_k"`` is the share of the R
        that are among the first `k`, and ``"success_at_k"`` is whether any is.

    Examples
    --------
    >>> from mmlbook.evaluation import retrieval_scores
    >>> gallery = [[1.0], [2.0], [3.0]]
    >>> scores = retrieval_scores([[0.0]], ["a"], gallery, ["a", "b", "a"], metric="euclidean")
    >>> scores["precision_at_1"], scores["map_at_r"]
    (1.0, 0.5)
    >>> judged = {"gallery": gallery, "relevance": [{0: 1, 2: 3}], "metric": "euclidean"}
    >>> retrieval_scores([[0.0]], **judged, k=2)["recall_at_k"]
    0.5
    """
    COUNT.check("k", k)
    one_of("cosine", "euclidean").check("metric", metric)
    by_label, own = relevance is None, gallery is None
    if (labels is not None, gallery_labels is not None) != (by_label, by_label and not own):
        raise ValueError("Give labels, for both the queries and any gallery; or relevance alone.")
    cosine = metric == "cosine"
    if own:
        gallery, gallery_labels = queries, labels
    search = _Search(queries, gallery, cosine)
    n, m = len(search.Q), len(search.G)
    if by_label:
        judged = _same_label(labels, gallery_labels, n, m)
    else:
        judged = _read_relevance(relevance, n, m)
    if query_rows is None:
        itself = np.arange(n) if own else None
    else:
        given = query_rows if np.ndim(query_rows) else np.full(n, query_rows)
        itself = read_target(given, n, "query_rows")
        read_rows(np.where(itself == -1, 0, itself)[:, None], m, 1, "query_rows")
    half = "float16" in {str(getattr(X, "dtype", "")) for X in (queries, gallery)}
    rounding = (1e-3 if half else 1e-5) ** 2 * np.vecdot(search.Q, search.Q)
    rounding = np.minimum(rounding, 1e-5 * search.spread) + 1e-30
    sizes = np.array([len(relevant) for relevant, _ in judged])
    asked, discounts = np.flatnonzero(sizes), 1 / np.log2(np.arange(min(k, m)) + 2)
    depths = np.maximum(sizes, k).clip(max=m - 1)  # Counted from 0, as one may be the query.
    n_sets = min(_SETS_PER_RESULT * (depths.max() + 1), m)

    def discounted(gains: Array) -> Any:
        return gains @ discounts[: len(gains)]

    def score(query: int, rows: Array, distances: Array) -> list[Any] | None:
        relevant, grades = judged[query]
        places = relevant[:-1].searchsorted(rows)
        gains = grades[places] * (relevant[places] == rows)
        if itself is None:
            # A query has its own label, but is never judged relevant to itself.
            copies = rows[(distances <= rounding[query]) & ((gains > 0) == by_label)]
            skipped = copies[0] if len(copies) else -1
        else:
            skipped = itself[query]
        grades = grades[relevant != skipped]
        if not (R := len(grades)):
            return None
        tie_break = 1e-10 * (distances + 1e-4 * cosine + 1e-250)
        distances += tie_break * gains / grades.max()
        order = np.argsort(distances)
        gains = gains[order[rows[order] != skipped]]
        hits, top = gains[:R] > 0, gains[:k]
        best = np.sort(grades)[::-1][:k]
        (average,) = average_precision_at_r(hits[None], np.array([R]))
        ndcg = discounted(top) / discounted(best)
        n_found = np.count_nonzero(top)
        return [hits[0], n_found > 0, np.count_nonzero(hits) / R, average, ndcg, n_found / R]

    def block(a: int, b: int) -> list[Any]:
        some = asked[a:b]
        found = search.nearest(some, depths[some], n_sets)
        return [score(query, *near) for query, near in zip(some, found)]

    with threads(n_jobs):
        blocks = map_blocks(block, len(asked), block_rows(n_sets, 2**25))
        scores = [row for rows in blocks for row in rows if row]
    if not scores:
        raise ValueError(
            "No query has a relevant row to find. Are the labels spelt alike? If a query may find "
            "a row with its own vector, pass query_rows=-1."
        )
    names = _SCORES_BY_LABEL if by_label else _SCORES_BY_RELEVANCE
    means = np.mean(scores, axis=0).tolist()
    return dict(zip(names, means), n_queries=len(scores))
