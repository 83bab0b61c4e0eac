"""From matched and mismatched pairs to a metric, and to the distance at which a pair matches."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..inputs.reading import read_table
from ..inputs.rows import first_equal_rows
from ..inputs.warning import warn
from ..kernels.types import Array
from .classifier import Unsupervised
from .constraints import chains
from .pipelines import count_rows, embed, fit_front, pair_distances, rows_in, steps_of, take
from .validation import holdouts

_FOLDS = 5
_TYPICAL = 0.5  # A quantile, since a few local metrics can make distances a thousand times longer.


def best_threshold(
    matched: Array,
    mismatched: Array,
    share: float,
    criterion: str = "accuracy",
    beta: float = 1,
    rate: float = 0.01,
) -> float:
    """Return the distance below which to accept a pair, midway between two of the distances.

    `share` is that of matches among the pairs to come, and the rest are `PairVerifier`'s
    arguments. Of equally good thresholds the smallest is taken.
    """
    levels = np.union1d(matched, mismatched)
    midpoints = (levels[:-1] + levels[1:]) / 2
    above_all = levels[-1] * (1 + 1e-9) + 1e-300
    cuts = np.r_[levels[0] / 2, midpoints, above_all]
    true, false = (np.sort(kind).searchsorted(cuts) / len(kind) for kind in (matched, mismatched))
    false_accepts = (1 - share) * false
    merit: Any
    if criterion == "accuracy":
        merit = share * true - false_accepts
    elif criterion == "f_score":
        merit = true / (share * (beta**2 + true) + false_accepts)
    elif criterion == "false_accept_rate":
        merit = np.where(false <= rate, true, -np.inf)
    else:
        merit = np.where(1 - true <= rate + 1e-12, -false, -np.inf)
    return float(cuts[merit.round(12).argmax()])


def fit_on_pairs(learner: Any, X: Any, pairs: Array, same: Array, use_pairs: bool = True) -> Any:
    """Return a clone fitted by `fit_pairs`, or else on the classes that matched pairs chain."""
    matches = pairs[same]
    labels = chains(matches, count_rows(X))
    model, last, rows = fit_front(learner, X, labels)
    if use_pairs and hasattr(last, "fit_pairs"):
        last.fit_pairs(rows, pairs, same)
    elif isinstance(last, Unsupervised):
        last.fit(rows)
    elif last is not None:
        labelled = np.unique(matches)
        last.fit(take(rows, labelled), labels[labelled])
    return model


def _held_rows(X: Any, pairs: Array, same: Array) -> list[Array]:
    """Return, for each fold, which ends of the `pairs` it holds out.

    A fold holds whole people, which are chains of matched pairs. Where there are only a few, as
    with classes, new pairs will be of the same ones, and it holds single rows.
    """
    with suppress(TypeError, ValueError):  # A pipeline may take text, or images.
        pairs = first_equal_rows(read_table(X, accept_sparse=True))[pairs]
    n = pairs.max() + 1
    occurs_once = np.bincount(pairs.ravel())[pairs] == 1  # Such a row follows its one partner.
    sizes = np.bincount(chains(pairs[same], n)[pairs[same, 0]])
    many = sizes.max() <= sizes.sum() / 4
    joined = occurs_once.any(axis=1) | (same & many)
    units = chains(pairs[joined], n)[pairs]
    n_folds = min(_FOLDS, int(np.count_nonzero(sizes)) // 2) if many else _FOLDS
    matchable = np.isin(np.arange(units.max() + 1), units[same])
    return [np.isin(units, held) for _, held in holdouts(matchable, n_folds, 0)]


def seen_distances(model: Any, X: Any, pairs: Array, same: Array) -> tuple[Array, Array]:
    """Return the distances of the matches, and those of the mismatches."""
    distances = pair_distances(model, X, pairs)
    return distances[same], distances[~same]


def unseen_distances(
    model: Any, X: Any, pairs: Array, same: Array, use_pairs: bool = True, enough: float = np.inf
) -> tuple[Array, Array]:
    """Return distances as the fitted `model` would give them to new matches, and to mismatches.

    Its own pairs look too easy. So each fold is measured by a refit that has seen neither end,
    until there are `enough` pairs. A refit has a scale of its own, which the mismatched pairs
    that both models have seen convert.
    """
    last = steps_of(model)[-1]
    if last is None:
        return seen_distances(model, X, pairs, same)
    seen = pair_distances(model, X, pairs)
    folds = _held_rows(X, pairs, same)
    for whole in True, False:  # A step such as PCA may need more rows than a fold leaves.
        learner, rows = (model, X) if whole else (last, embed(model, X)[0])
        near = far = np.empty(0)
        for held in folds:
            kept = ~held.any(axis=1)
            tested = held.all(axis=1)
            mismatches = kept & ~same
            if near.size + far.size >= enough or not tested.any() or not mismatches.any():
                continue
            with suppress(ValueError):  # Too few pairs are left.
                refit = fit_on_pairs(learner, *rows_in(rows, pairs[kept]), same[kept], use_pairs)
                found = pair_distances(refit, rows, pairs)
                new, old = (np.quantile(each[mismatches], _TYPICAL) for each in (seen, found))
                if new * old:
                    found *= new / old
                near = np.append(near, found[tested & same])
                far = np.append(far, found[tested & ~same])
        if near.size and far.size:
            return near, far
    warn("There are too few pairs to hold some out, so the threshold may not suit new ones.")
    return seen[same], seen[~same]
