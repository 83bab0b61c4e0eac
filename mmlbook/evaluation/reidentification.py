"""Single-shot re-identification: find each person of one camera among those of another."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter
from tqdm.auto import tqdm

from mmlbook.core.inputs import read_target
from mmlbook.core.parameters import COUNT, FRACTION
from mmlbook.evaluation._identities import embed, finite, fit_front, numbered, take

Split = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class ReidentificationResult:
    """Scores of a re-identification experiment, a row per split.

    Attributes
    ----------
    cmc : ndarray of shape (n_splits, max_rank)
        Column k - 1 is the share of probes whose match is among their k nearest.
    mean_average_precision : ndarray of shape (n_splits,)
    """

    cmc: np.ndarray
    mean_average_precision: np.ndarray


def reidentification_splits(
    people: ArrayLike,
    cameras: ArrayLike,
    n_splits: int = 10,
    *,
    test_size: float = 0.5,
    random_state: int | np.random.RandomState | None = 0,
) -> list[Split]:
    """Return the rows ``(train, probes, gallery)`` of each split into disjoint sets of people.

    Training takes every image of its people. Each test person gives one random image to the
    probes, from the camera that sorts first, and one to the gallery, from the other.
    A test person seen only by the gallery's camera stays there as a distractor; one seen only by
    the probes' camera has no match to find, and is left out.

    Parameters
    ----------
    people, cameras : array-like of shape (n,)
        Labels of any type; there are two cameras.
    n_splits : int, default=10
    test_size : float, default=0.5
        The share of people tested, among those seen by both cameras and among the others.
    random_state : int, RandomState or None, default=0
    """
    COUNT.check("n_splits", n_splits)
    FRACTION.check("test_size", test_size)
    person = numbered(people, None, "people")
    names, camera = np.unique(read_target(cameras, len(person), "cameras"), return_inverse=True)
    if len(names) != 2:
        raise ValueError(f"Two cameras are needed, not {len(names)}: select the rows of two.")
    both = np.intersect1d(person[camera == 0], person[camera == 1])
    groups = [both, np.setdiff1d(person, both)]
    if not 2 <= round(test_size * len(both)) <= len(both) - 2:
        raise ValueError(
            f"{len(both)} people are seen by both cameras. With test_size={test_size}, that "
            "leaves fewer than two to train on or to test."
        )
    rng = check_random_state(random_state)
    splits = []
    for _ in range(n_splits):
        chosen = [rng.permutation(group)[: round(test_size * len(group))] for group in groups]
        tested = np.isin(person, np.concatenate(chosen))
        shots = []
        for eligible in (np.isin(person, chosen[0]) & (camera == 0), tested & (camera == 1)):
            rows = rng.permutation(np.flatnonzero(eligible))
            shots.append(rows[np.unique(person[rows], return_index=True)[1]])
        splits.append((np.flatnonzero(~tested), shots[0], shots[1]))
    return splits


def ranking_scores(
    distances: ArrayLike, probe_people: ArrayLike, gallery_people: ArrayLike, max_rank: int = 30
) -> tuple[np.ndarray, float]:
    """Return the CMC curve :eq:`eq-reid-cmc` to `max_rank`, and the mean average precision.

    `distances` has a row per probe and a column per gallery image. A probe may have several
    matches; one with none is left out. A tie counts against the match, so that the order of the
    gallery cannot flatter a score.
    """
    COUNT.check("max_rank", max_rank)
    distances = finite(distances)
    match = np.asarray(probe_people).reshape(-1, 1) == np.asarray(gallery_people).reshape(1, -1)
    if distances.shape != match.shape:
        raise ValueError(f"distances has shape {distances.shape}; the labels imply {match.shape}.")
    if not match.any():
        raise ValueError("No probe's person is in the gallery. Are the labels spelt alike?")
    first, precision = [], []
    for row, hits in zip(distances, match, strict=True):
        if hits.any():
            found = rankdata(row[hits], method="max")
            strangers = np.searchsorted(np.sort(row[~hits]), row[hits], side="right")
            first.append(strangers.min() + 1)
            precision.append(np.mean(found / (found + strangers)))
    cmc = np.mean(np.array(first)[:, None] <= np.arange(1, max_rank + 1), axis=0)
    return cmc, float(np.mean(precision))


def evaluate_reidentification(
    learner: Any,
    X: Any,
    people: ArrayLike,
    cameras: ArrayLike,
    *,
    splits: int | Iterable[Split] = 10,
    max_rank: int = 30,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = False,
) -> ReidentificationResult:
    """Fit on half of the people, and rank the gallery for each probe of the other half.

    Parameters
    ----------
    learner : estimator, Pipeline or None
        Anything with ``pairwise_distances``, or with ``transform`` and then Euclidean distance;
        None is Euclidean distance alone. Each split fits a clone, so put normalisation and PCA
        in a pipeline and they see training people only. A last step whose ``fit`` takes
        ``cameras`` is given them. Distances are ``pairwise_distances(probes, gallery)``, so a
        local learner's own rule says which of the two brings the metric.
    X : array-like of shape (n, d)
        Descriptors or embeddings.
    people, cameras : array-like of shape (n,)
    splits : int or iterable of (train, probes, gallery), default=10
        A number of splits for `reidentification_splits`, or rows as it returns them.
    max_rank : int, default=30
    random_state : int, RandomState or None, default=0
        Seeds the splits. The same seed gives every learner the same splits.
    verbose : bool, default=False
        Show a progress bar.
    """
    COUNT.check("max_rank", max_rank)
    person = numbered(people, len(X), "people")
    camera = read_target(cameras, len(X), "cameras")
    if isinstance(splits, int | Integral):
        splits = reidentification_splits(person, camera, int(splits), random_state=random_state)
    scores = []
    for train, probes, gallery in tqdm(list(splits), unit="split", disable=not verbose):
        if np.isin(person[train], person[np.concatenate([probes, gallery])]).any():
            raise ValueError("A split has the same person in its training and its test rows.")
        model, last, rows = fit_front(learner, take(X, train), person[train])
        if last is not None:
            told = {"cameras": camera[train]} if has_fit_parameter(last, "cameras") else {}
            last.fit(rows, person[train], **told)
        queries, measure = embed(model, take(X, probes))
        distances = measure(queries, embed(model, take(X, gallery))[0])
        scores.append(ranking_scores(distances, person[probes], person[gallery], max_rank))
    if not scores:
        raise ValueError("splits is empty.")
    return ReidentificationResult(*map(np.array, zip(*scores, strict=True)))
