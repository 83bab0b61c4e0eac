"""Choosing, on held-out queries, how far the adapter may move from cosine distance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.ranking import average_precision_at_r, ranked
from ...core.validation import simplest_good
from ...inputs.streaming import sample
from ...kernels.types import Array
from .objectives import comparison_margins, read_unit, unit
from .settings import LEAST_GIVEN_UP, MOST_CASES, MOST_GIVEN_UP, SHARES, Holdout, Samples
from .supervision import Supervision


def scorer(
    Z: Any, held: Supervision, searched: Supervision, rng: np.random.Generator
) -> Callable[[Array], Array]:
    """Return the function from a map to the scores of some `held` pairs.

    A query scores its average precision among the answers of `searched`. If there are far pairs,
    half of the score is instead whether it beats one, and for relative triplets all of it.
    """
    near, far = held.draw(MOST_CASES, rng)
    queries, answers = near.T
    others = sample(np.unique(searched.near[:, 1]), Samples.gallery, rng)
    gallery = np.union1d(answers, others)
    is_query = queries[:, None] == gallery
    relevant = held.classes(near)[:, None] == held.labels[gallery]
    relevant[is_query] = False
    n_relevant = np.maximum(relevant.sum(axis=1), 1)
    depths = n_relevant.clip(Holdout.least_depth, len(gallery))
    ends = np.append(near.T, far.T) if far.size else queries
    points = read_unit(Z, np.append(gallery, ends))

    def score(L: Array) -> Array:
        U = unit(points @ L.T.astype(np.float32))
        of_gallery, of_ends = np.split(U, [gallery.size])
        D = -of_ends[: queries.size] @ of_gallery.T
        D[is_query] = np.inf
        hits = np.take_along_axis(relevant, ranked(D, depths.max()), axis=1)
        precisions = average_precision_at_r(hits, depths) * depths / n_relevant
        if not far.size:
            return precisions
        won = np.where(comparison_margins(of_ends) > 0, 1.0, 0.0)
        return won if held.relative else (precisions + won) / 2

    return score


def choose_share(scores: Array, n_classes: int, new_classes: bool) -> int:
    """Return the least of `SHARES` whose held-out `scores`, a row each, are about the best.

    The last of the gain on known classes costs the most on new ones, so a part of it is given up:
    more, the fewer the classes. If the scores are of new classes already, the share is capped
    instead, since two or three held-out classes say little about all the others.
    """
    if new_classes:
        cap = max(1 - Holdout.fewest_classes / n_classes, SHARES[-2])
        cautious = np.argmax(np.less_equal(SHARES, cap))
    else:
        means = scores.mean(axis=1)
        gains = means - means[-1]  # The last share is 0: plain cosine.
        given_up = min(MOST_GIVEN_UP, LEAST_GIVEN_UP + 1 / n_classes)
        cautious = np.flatnonzero(gains >= (1 - given_up) * gains.max())[-1]
    return max(simplest_good(scores), int(cautious))
