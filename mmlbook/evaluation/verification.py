"""Verification: decide whether the two images of a pair show one person."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import auc, roc_curve
from sklearn.utils import check_random_state
from tqdm import tqdm

from mmlbook.evaluation._identities import embed, finite, fit_front, numbered, take
from mmlbook.inputs.parameters import COUNT, FRACTION
from mmlbook.inputs.reading import read_rows, read_same, read_target


@dataclass(frozen=True, eq=False)
class VerificationResult:
    """Scores of a verification experiment on its held-out folds.

    Attributes
    ----------
    false_accept_rates : ndarray of shape (n_rates,)
        Rising from 0 to 1.
    true_accept_rates : ndarray of shape (n_folds, n_rates)
        Each fold's ROC curve: the best true-accept rate within each false-accept rate.
    auc, accuracy, threshold : ndarray of shape (n_folds,)
        The threshold comes from the training folds; a pair is accepted up to that distance.

    Examples
    --------
    >>> from mmlbook.datasets import load_orl
    >>> from mmlbook.evaluation import evaluate_verification, verification_pairs
    >>> orl = load_orl()
    >>> pixels = orl.images.reshape(len(orl.images), -1)
    >>> evaluate_verification(None, pixels, *verification_pairs(orl.people, 4)).auc.shape
    (4,)
    """

    false_accept_rates: np.ndarray
    true_accept_rates: np.ndarray
    auc: np.ndarray
    accuracy: np.ndarray
    threshold: np.ndarray

    def true_accept_rate(self, false_accept_rate: float) -> np.ndarray:
        """Return each fold's true-accept rate at a false-accept rate of at most this.

        It is read off the held-out curve. A fold with m mismatched pairs cannot tell rates
        below 1 / m from zero.
        """
        FRACTION.check("false_accept_rate", false_accept_rate)
        return self.true_accept_rates[:, _last_within(self.false_accept_rates, false_accept_rate)]


def verification_pairs(
    people: ArrayLike,
    n_folds: int = 10,
    *,
    pairs_per_kind: int = 300,
    random_state: int | np.random.RandomState | None = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw ``pairs, same, folds`` from labelled images, as LFW's are laid out.

    No person is in two folds. Each fold has up to `pairs_per_kind` distinct matched pairs, and
    as many mismatched ones. People are drawn evenly, however many images they have.
    """
    COUNT.check("n_folds", n_folds)
    COUNT.check("pairs_per_kind", pairs_per_kind)
    person = numbered(people, None, "people")
    counts, rows = np.bincount(person), np.argsort(person, kind="stable")
    starts = np.cumsum(counts) - counts
    if n_folds < 2 or (counts > 1).sum() < n_folds or len(counts) < 2 * n_folds:
        raise ValueError(
            f"There are {len(counts)} people, {(counts > 1).sum()} of them with several images. "
            f"n_folds={n_folds} must be at least 2, and each fold needs two people, one with "
            "several images."
        )
    rng = check_random_state(random_state)
    order = rng.permutation(len(counts))
    order = order[np.argsort(counts[order] == 1, kind="stable")]  # Deal the matchable out first.

    def draw(members: np.ndarray, matched: bool) -> np.ndarray:
        who = rng.choice(members, (20 * pairs_per_kind, 1 if matched else 2))
        ends = np.sort(rows[starts[who] + rng.randint(counts[who], size=(len(who), 2))], axis=1)
        ends = ends[(ends[:, 0] != ends[:, 1]) & (matched | (who[:, 0] != who[:, -1]))]
        return ends[np.sort(np.unique(ends, axis=0, return_index=True)[1])]

    parts = []
    for fold in range(n_folds):
        members = order[fold::n_folds]
        kinds = draw(members[counts[members] > 1], True), draw(members, False)
        m = min(pairs_per_kind, *map(len, kinds))
        parts.append((np.vstack([k[:m] for k in kinds]), np.arange(2 * m) < m, [fold] * 2 * m))
    pairs, same, folds = map(np.concatenate, zip(*parts, strict=True))
    return pairs, same, folds


def pair_distances(model: Any, X: Any, pairs: ArrayLike) -> np.ndarray:
    """Return a fitted model's distance for each pair of row numbers of `X`.

    With local metrics, the distance from a to b need not be that from b to a. A pair has no
    order, so this is the mean of the two (:eq:`eq-faces-both-ends`). `model` may be a pipeline
    or a plain transformer, or None for Euclidean distance.
    """
    ends = read_rows(pairs, len(X), 2, "pairs")
    used, inverse = np.unique(ends, return_inverse=True)
    rows, measure = embed(model, take(X, used))
    distances = []
    for block in np.split(inverse.reshape(-1, 2), np.arange(128, len(ends), 128)):
        a, b = take(rows, block[:, 0]), take(rows, block[:, 1])
        if measure is cdist:
            distances.append(np.linalg.norm(a - b, axis=1))
        else:
            distances.append((np.diagonal(measure(a, b)) + np.diagonal(measure(b, a))) / 2)
    return finite(np.concatenate(distances))


def evaluate_verification(
    learner: Any,
    X: Any,
    pairs: ArrayLike,
    same: ArrayLike,
    folds: ArrayLike,
    *,
    test_folds: Iterable[Any] | None = None,
    use_pairs: bool = True,
    verbose: bool = False,
) -> VerificationResult:
    """Hold out each fold of pairs in turn; learn the metric and the threshold on the others.

    Parameters
    ----------
    learner : estimator, Pipeline or None
        As for `evaluate_reidentification`. Earlier steps of a pipeline are fitted on the images
        of the training pairs.
    X : array-like of shape (n, d)
        Descriptors or embeddings.
    pairs : int array-like of shape (m, 2)
        Row numbers of `X`. `verification_pairs` draws pairs, `same` and `folds` from names.
    same : array-like of shape (m,)
        Booleans, 0/1 or -1/+1.
    folds : array-like of shape (m,)
        Each pair's fold. No image may be in two folds, and no person should be.
    test_folds : iterable, optional
        Hold out only these folds. By default all, in sorted order.
    use_pairs : bool, default=True
        Call ``fit_pairs`` where the learner has it. Otherwise images joined by a chain of
        matched training pairs form a class, and images in no matched pair are left out.
        One person may then be split over several classes.
    verbose : bool, default=False
        Show a progress bar.
    """
    ends = read_rows(pairs, len(X), 2, "pairs")
    matched, fold_of = read_same(same, len(ends)), read_target(folds, len(ends), "folds")
    held_out = [fold_of == f for f in (np.unique(fold_of) if test_folds is None else test_folds)]
    if not held_out:
        raise ValueError("test_folds is empty.")
    for test in held_out:
        if len(set(matched[test])) < 2 or len(set(matched[~test])) < 2:
            raise ValueError(
                "Each test fold, and the other folds together, need matched and mismatched pairs."
            )
        if len(shared := np.intersect1d(ends[test], ends[~test])):
            raise ValueError(
                f"Row {shared[0]} is in the pairs of two folds, so it would be both learned and "
                "tested. Make folds of different people, as verification_pairs does."
            )
    curves, scores = [], []
    for test in tqdm(held_out, unit="fold", disable=not verbose):
        model = _fit(learner, X, ends[~test], matched[~test], use_pairs)
        distances = pair_distances(model, X, ends)
        threshold = _best_threshold(distances[~test], matched[~test])
        accuracy = np.mean((distances[test] <= threshold) == matched[test])
        false, true, _ = roc_curve(matched[test], -distances[test], drop_intermediate=False)
        curves.append((false, true))
        scores.append((auc(false, true), accuracy, threshold))
    rates = np.unique(np.concatenate([false for false, _ in curves]))
    roc = np.array([true[_last_within(false, rates)] for false, true in curves])
    return VerificationResult(rates, roc, *np.transpose(scores))


def _fit(learner: Any, X: Any, pairs: np.ndarray, same: np.ndarray, use_pairs: bool) -> Any:
    used, inverse = np.unique(pairs, return_inverse=True)
    pairs = inverse.reshape(-1, 2)
    links = coo_matrix((np.ones(same.sum()), tuple(pairs[same].T)), shape=(len(used), len(used)))
    labels = connected_components(links, directed=False)[1]
    model, last, rows = fit_front(learner, take(X, used), labels)
    if use_pairs and hasattr(last, "fit_pairs"):
        last.fit_pairs(rows, pairs, same)
    elif last is not None:
        labelled = np.unique(pairs[same])
        last.fit(take(rows, labelled), labels[labelled])
    return model


def _best_threshold(distances: np.ndarray, same: np.ndarray) -> float:
    """Return the most accurate cut, midway between two neighbouring distances."""
    levels, level = np.unique(distances, return_inverse=True)
    gain = np.r_[0, np.cumsum(np.bincount(level, np.where(same, 1, -1)))]
    return float(np.r_[-np.inf, (levels[:-1] + levels[1:]) / 2, np.inf][gain.argmax()])


def _last_within(rates: np.ndarray, limit: Any) -> Any:
    return np.searchsorted(rates, limit + 1e-12, side="right") - 1
