"""Re-identification: find the person in a probe image in a gallery of unseen people."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from mmlbook.core.pipelines import embed, finite, fit_front, take
from mmlbook.inputs.labels import distinct_labels, read_target
from mmlbook.inputs.parameters import COUNT, FRACTION
from mmlbook.inputs.series import factorize

Split = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class ReidentificationResult:
    """Scores of a re-identification experiment, a row per split.

    Attributes
    ----------
    cmc : ndarray of shape (n_splits, max_rank)
        Column k - 1 is the share of probes whose match is among their k nearest.
    mean_average_precision : ndarray of shape (n_splits,)

    Examples
    --------
    >>> from mmlbook.datasets import load_orl
    >>> from mmlbook.evaluation import evaluate_reidentification
    >>> orl = load_orl()
    >>> pixels = orl.images.reshape(len(orl.images), -1)
    >>> evaluate_reidentification(None, pixels, orl.people, splits=3, max_rank=5).cmc.shape
    (3, 5)
    """

    cmc: np.ndarray
    mean_average_precision: np.ndarray


def reidentification_splits(
    people: ArrayLike,
    cameras: ArrayLike | None = None,
    n_splits: int = 10,
    *,
    test_size: float = 0.5,
    random_state: int | np.random.RandomState | None = 0,
) -> list[Split]:
    """Return the rows ``(train, probes, gallery)`` of each split into disjoint sets of people.

    Training takes every image of its people. Each test person gives one random image to the
    probes and one to the gallery, which is the single-shot protocol.

    - With two cameras, the probes are from the one that sorts first and the gallery from the other.
    - With more, a probe is from any camera, and its match from another.
    - With one or none, they are any two images of the person.

    A test person with no such two images stays in the gallery as a distractor, unless there are
    two cameras and only the probes' camera saw them.

    Parameters
    ----------
    people : array-like of shape (n,)
        Labels of any type.
    cameras : array-like of shape (n,), optional
        Labels of any type.
    n_splits : int, default=10
    test_size : float, default=0.5
        The share of people tested, among those who can be matched and among the others.
    random_state : int, RandomState or None, default=0
    """
    COUNT.check("n_splits", n_splits)
    FRACTION.check("test_size", test_size)
    person = numbered(people, None, "people")
    view, has_cameras = _read_views(cameras, len(person))
    n_views = np.bincount(np.unique([person, view], axis=1)[0])
    seen_again, seen_once = np.flatnonzero(n_views > 1), np.flatnonzero(n_views == 1)
    n_matchable = len(seen_again)
    n_matches, n_distractors = round(test_size * n_matchable), round(test_size * len(seen_once))
    if not 2 <= n_matches <= n_matchable - 2:
        seen = "are seen by two cameras" if has_cameras else "have two images"
        raise ValueError(
            f"{n_matchable} people {seen}. With test_size={test_size}, that leaves fewer than "
            "two to train on or to test."
        )
    rng = check_random_state(random_state)

    def one_each(eligible: np.ndarray) -> np.ndarray:
        rows = rng.permutation(np.flatnonzero(eligible))
        _, first = np.unique(person[rows], return_index=True)
        return rows[first]

    has_two_cameras = view.max() == 1
    may_probe = (view == 0) | ~has_two_cameras
    splits = []
    for _ in range(n_splits):
        matchable = np.isin(person, rng.permutation(seen_again)[:n_matches])
        tested = matchable | np.isin(person, rng.permutation(seen_once)[:n_distractors])
        probes = one_each(matchable & may_probe)
        probe_view = np.full_like(n_views, 0 if has_two_cameras else -1)
        probe_view[person[probes]] = view[probes]
        gallery = one_each(tested & (view != probe_view[person]))
        splits.append((np.flatnonzero(~tested), probes, gallery))
    return splits


def ranking_scores(
    distances: ArrayLike,
    probe_people: ArrayLike,
    gallery_people: ArrayLike,
    max_rank: int = 30,
    *,
    junk: ArrayLike | None = None,
) -> tuple[np.ndarray, float]:
    """Return the CMC curve :eq:`eq-reid-cmc` to `max_rank`, and the mean average precision.

    A probe may have several matches; one with none is left out. A tie counts against the match,
    so that the order of the gallery cannot improve a score. A probe's average precision is the
    plain mean of the precision at each match. Market-1501's own scorer interpolates between
    ranks, and gives a little less.

    Parameters
    ----------
    distances : array-like of shape (n_probes, n_gallery)
        The masked entries of a masked array are junk.
    probe_people, gallery_people : array-like of shapes (n_probes,) and (n_gallery,)
    max_rank : int, default=30
    junk : bool array-like of shape (n_gallery,) or (n_probes, n_gallery), optional
        Gallery images that count neither for nor against any probe, or each probe. They are
        taken out of the ranking.
    """
    COUNT.check("max_rank", max_rank)
    masked: Any = np.ma.asarray(distances)
    distances = finite(masked.filled(0))
    probes = read_target(probe_people, name="probe_people")
    match = probes[:, None] == read_target(gallery_people, name="gallery_people")
    if distances.shape != match.shape:
        raise ValueError(f"distances has shape {distances.shape}; the labels imply {match.shape}.")
    if not match.any():
        raise ValueError("No probe's person is in the gallery. Are the labels spelt alike?")
    ranked = ~masked.mask if junk is None else ~(masked.mask | _read_junk(junk, match.shape))
    matches = match & ranked
    if not matches.any():
        raise ValueError(
            "Every match is junk: marked so, or the probe itself, or from the probe's camera. "
            "If matches within a camera should count, leave out the cameras."
        )
    first, precision = [], []  # Each probe's best match, by its place from 0; and its precision.
    for row, hits, misses in zip(distances, matches, ~match & ranked, strict=True):
        if hits.any():
            of_matches = row[hits]
            found = rankdata(of_matches, method="max")
            wrong_ahead = np.searchsorted(np.sort(row[misses]), of_matches, side="right")
            first.append(wrong_ahead.min())
            precision.append(np.mean(found / (found + wrong_ahead)))
    cmc = np.less_equal.outer(first, np.arange(max_rank)).mean(axis=0)
    return cmc, float(np.mean(precision))


def evaluate_reidentification(
    learner: Any,
    X: Any,
    people: ArrayLike,
    cameras: ArrayLike | None = None,
    *,
    splits: int | Iterable[Sequence[ArrayLike]] = 10,
    max_rank: int = 30,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = False,
) -> ReidentificationResult:
    """Fit on half of the people, and rank the gallery for each probe of the other half.

    A probe never matches itself. With two cameras or more, the same person seen by the probe's
    own camera is junk, which counts neither way, as in Market-1501 (Zheng et al., 2015).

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
    people : array-like of shape (n,)
    cameras : array-like of shape (n,), optional
        Any number of cameras. One camera is the same as none.
    splits : int or iterable of (train, probes, gallery), default=10
        A number of splits for `reidentification_splits`, or your own, as row numbers or masks.
        A split may have a fourth item: further `junk`, as for `ranking_scores`.
    max_rank : int, default=30
    random_state : int, RandomState or None, default=0
        Seeds the splits. The same seed gives every learner the same splits.
    verbose : bool, default=False
        Show a progress bar.
    """
    COUNT.check("max_rank", max_rank)
    n = len(X)
    person = numbered(people, n, "people")
    view, has_cameras = _read_views(cameras, n)
    numbers = np.arange(n)
    if isinstance(splits, (int, Integral)):
        splits = reidentification_splits(person, cameras, int(splits), random_state=random_state)
    scores = []
    for split in tqdm(list(splits), unit="split", disable=not verbose):
        if len(split) not in (3, 4):
            raise ValueError("A split is (train, probes, gallery), and may have junk as a fourth.")
        train, probes, gallery, *further_junk = split
        train, probes, gallery = (take(numbers, rows) for rows in (train, probes, gallery))
        y_train, y_probes, y_gallery = person[train], person[probes], person[gallery]
        if np.isin(y_train, np.append(y_probes, y_gallery)).any():
            raise ValueError("A split has the same person in its training and its test rows.")
        junk = np.equal.outer(view[probes], view[gallery]) & np.equal.outer(y_probes, y_gallery)
        for marks in further_junk:
            junk |= _read_junk(marks, junk.shape)
        model, last, rows = fit_front(learner, take(X, train), y_train)
        if has_cameras and has_fit_parameter(last, "cameras"):
            last.fit(rows, y_train, cameras=np.asarray(cameras)[train])
        elif last is not None:
            last.fit(rows, y_train)
        queries, measure = embed(model, take(X, probes))
        references, _ = embed(model, take(X, gallery))
        distances = measure(queries, references)
        scores.append(ranking_scores(distances, y_probes, y_gallery, max_rank, junk=junk))
    if not scores:
        raise ValueError("splits is empty.")
    curves, precisions = map(np.array, zip(*scores, strict=True))
    return ReidentificationResult(curves, precisions)


def numbered(labels: Any, n: int | None, name: str) -> np.ndarray:
    """Number labels of any type from 0, by first appearance, so that spelling has no effect."""
    _, codes = factorize(read_target(labels, n, name))
    return codes


def _read_views(cameras: ArrayLike | None, n: int) -> tuple[np.ndarray, bool]:
    """Number the cameras in sorted order, or else the images; say if there are two cameras."""
    if cameras is not None:
        _, camera = distinct_labels(read_target(cameras, n, "cameras"))
        if camera.any():
            return camera, True
    return np.arange(n), False


def _read_junk(junk: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    one_row = shape[1:]
    marks = np.asarray(junk)
    if marks.shape not in (shape, one_row) or not np.isin(marks, [0, 1]).all():
        raise ValueError(
            f"junk must hold booleans, in shape {one_row} or {shape}. It holds {marks.dtype} "
            f"values in shape {marks.shape}."
        )
    return marks.astype(bool)
