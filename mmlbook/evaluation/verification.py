"""Verification: decide whether the two images of a pair show one person."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score, auc, roc_curve
from sklearn.utils import check_random_state
from tqdm import tqdm

from mmlbook.core.pipelines import count_rows, pair_distances, rows_in
from mmlbook.core.thresholds import best_threshold, fit_on_pairs, unseen_distances
from mmlbook.evaluation.reidentification import numbered
from mmlbook.inputs.judgements import read_rows, read_same
from mmlbook.inputs.labels import read_target
from mmlbook.inputs.parameters import COUNT, FRACTION

_ENOUGH_PAIRS = 800  # To set a threshold on.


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
        The threshold comes from the training folds; a pair is accepted below that distance.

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
    counts = np.bincount(person)
    rows = np.argsort(person, kind="stable")
    starts = np.cumsum(counts) - counts
    n_people = len(counts)
    has_several = counts > 1
    n_matchable = has_several.sum()
    if not 2 <= n_folds <= n_matchable or n_people < 2 * n_folds:
        raise ValueError(
            f"There are {n_people} people, {n_matchable} of them with several images. "
            f"n_folds={n_folds} must be at least 2, and each fold needs two people, one with "
            "several images."
        )
    rng = check_random_state(random_state)
    order = rng.permutation(n_people)
    order = order[np.argsort(~has_several[order], kind="stable")]  # So every fold has a match.

    def draw(members: np.ndarray, matched: bool) -> np.ndarray:
        n_draws = 20 * pairs_per_kind
        who = rng.choice(members, (n_draws, 1 if matched else 2))
        places = starts[who] + rng.randint(counts[who], size=(n_draws, 2))
        ends = np.sort(rows[places], axis=1)
        a, b = (ends if matched else who).T
        ends = ends[a != b]
        _, first = np.unique(ends, axis=0, return_index=True)
        return ends[np.sort(first)]

    parts = []
    for fold in range(n_folds):
        members = order[fold::n_folds]
        matches = draw(members[has_several[members]], matched=True)
        mismatches = draw(members, matched=False)
        m = min(pairs_per_kind, len(matches), len(mismatches))
        pairs = np.vstack([matches[:m], mismatches[:m]])
        parts.append((pairs, np.repeat([True, False], m), np.full(2 * m, fold)))
    pairs, same, folds = map(np.concatenate, zip(*parts, strict=True))
    return pairs, same, folds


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

    The threshold is set as `PairVerifier` sets it, on training pairs that a refit has not seen.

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
    ends = read_rows(pairs, count_rows(X), 2, "pairs")
    n_pairs = len(ends)
    matched = read_same(same, n_pairs)
    fold_of = read_target(folds, n_pairs, "folds")
    splits = []  # All are checked before the first fit.
    for fold in np.unique(fold_of) if test_folds is None else test_folds:
        test = fold_of == fold
        train_pairs, test_pairs = ends[~test], ends[test]
        train_same, test_same = matched[~test], matched[test]
        if not set(train_same) == set(test_same) == {False, True}:
            raise ValueError(
                "Each test fold, and the other folds together, need matched and mismatched pairs."
            )
        shared = np.intersect1d(train_pairs, test_pairs)
        if len(shared):
            raise ValueError(
                f"Row {shared[0]} is in the pairs of two folds, so it would be both learned and "
                "tested. Make folds of different people, as verification_pairs does."
            )
        splits.append((train_pairs, test_pairs, train_same, test_same))
    if not splits:
        raise ValueError("test_folds is empty.")
    curves, scores = [], []
    for split in tqdm(splits, unit="fold", disable=not verbose):
        train_pairs, test_pairs, train_same, test_same = split
        rows, train_pairs = rows_in(X, train_pairs)
        model = fit_on_pairs(learner, rows, train_pairs, train_same, use_pairs)
        near, far = unseen_distances(model, rows, train_pairs, train_same, use_pairs, _ENOUGH_PAIRS)
        threshold = best_threshold(near, far, train_same.mean())
        distances = pair_distances(model, X, test_pairs)
        accuracy = accuracy_score(test_same, distances < threshold)
        false, true, _ = roc_curve(test_same, -distances, drop_intermediate=False)
        curves.append((false, true))
        scores.append((auc(false, true), accuracy, threshold))
    rates = np.unique(np.concatenate([false for false, _ in curves]))
    roc = np.array([true[_last_within(false, rates)] for false, true in curves])
    areas, accuracies, thresholds = np.transpose(scores)
    return VerificationResult(rates, roc, areas, accuracies, thresholds)


def _last_within(rates: np.ndarray, limit: Any) -> Any:
    return np.searchsorted(rates, limit + 1e-12, side="right") - 1
