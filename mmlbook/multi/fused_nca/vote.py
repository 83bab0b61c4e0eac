"""FusedNCA's kernel vote, and its score on states held out of the training set."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ...core.gallery import Gallery
from ...inputs.parts import cached, part
from ...inputs.rows import distinct_rows
from ...kernels.search import Index
from ...kernels.softmax import softmin_rows
from ...kernels.types import Array
from .path import Descent

_SMOOTHINGS = 10.0 ** np.arange(-5, -0.9, 0.5)


def kernel_weights(D: Array, found: Array, totals: Array, temperature: float) -> Array:
    """Return each neighbour's share of the vote: its count times ``exp(-D / temperature)``."""
    weights = D / temperature - np.log(totals[found])
    softmin_rows(weights)
    return weights


def kernel_vote(weights: Array, found: Array, shares: csr_array) -> Array:
    """Return class probabilities: the weighted mean of the neighbours' class frequencies."""
    starts = np.arange(len(found) + 1) * found.shape[1]
    votes = csr_array((weights.ravel(), found.ravel(), starts), shape=(len(found), shares.shape[0]))
    return (votes @ shares).toarray()


@part("voters")
class Voters:
    """The gallery's distinct rows, or states, and how much of each class was seen in each."""

    #: A sorted row of the gallery for each state.
    rows: Array
    #: The table of states by classes, as compressed rows.
    counts: Array
    classes: Array
    starts: Array
    #: How many of the nearest states vote.
    k: int

    @classmethod
    def among(cls, Z: Array, y: Array, weights: Array, k: int) -> tuple[Self, Array]:
        """Count the classes `y` of equal rows; also return each row's state."""
        first, state = distinct_rows(Z)
        table = csr_array((weights / weights.max(), (state, y)))
        return cls(first, table.data, table.indices, table.indptr, min(k, len(first))), state

    def table(self, n_classes: int) -> csr_array:
        """Return the counts, with a row for each state."""
        return csr_array((self.counts, self.classes, self.starts), (len(self.rows), n_classes))

    def neighbourhood(
        self, Z: Array, maps: Array, gallery: Gallery, temperature: float
    ) -> tuple[Array, Array, Array]:
        """Return the weights, squared distances and numbers of the states that vote on each row."""

        def states() -> Gallery:
            if np.array_equal(self.rows, np.arange(len(gallery.rows))):
                return gallery
            assert gallery.owner is not None
            return Gallery(gallery.points[self.rows], self.rows, gallery.owner[self.rows])

        D, found = cached(gallery, "states", states).index(maps).nearest(Z, self.k)
        totals = cached(self, "totals", lambda: np.add.reduceat(self.counts, self.starts[:-1]))
        return kernel_weights(D, found, totals, temperature), D, found

    def vote(self, weights: Array, found: Array, n_classes: int, smoothing: float) -> Array:
        """Return the kernel vote, moved by the share `smoothing` toward the overall frequencies."""

        def frequencies() -> tuple[csr_array, Array]:
            table = self.table(n_classes)
            return csr_array(table / table.sum(axis=1)[:, None]), table.sum(axis=0) / table.sum()

        shares, overall = cached(self, "frequencies", frequencies)
        P = kernel_vote(weights, found, shares)
        return P + smoothing * (overall - P)


@dataclass
class Verdict:
    """How one model did on all held-out states, at its best temperature."""

    #: Minus each state's Brier score, weighted so that the mean is the overall score.
    scores: Array
    accuracy: float
    temperature: float
    smoothing: float


@dataclass
class Fold:
    """A fit on part of the states, and the states held out of it."""

    descent: Descent
    states: Array
    counts: csr_array

    def forecasts(self, temperatures: Array) -> tuple[Array, Array, Array]:
        """Return Brier scores, right counts and the observed outcomes' chances, by temperature."""
        fit, likelihood = self.descent, self.descent.likelihood
        index = Index(likelihood.states, fit.maps, fit.owner)
        D, found = index.nearest(self.states, min(fit.k, len(fit.owner)))
        counts, totals = self.counts.tocoo(), self.counts.sum(axis=1)
        briers, right, seen = [], [], []
        for temperature in temperatures:
            weights = kernel_weights(D, found, likelihood.mass, temperature)
            P = kernel_vote(weights, found, likelihood.shares)
            seen.append(P[counts.row, counts.col])
            hits = np.bincount(counts.row, counts.data * seen[-1], len(P))
            briers.append(totals * ((P**2).sum(axis=1) + 1) - 2 * hits)
            right.append(counts.data * (P.argmax(axis=1)[counts.row] == counts.col))
        return np.array(briers), np.array(right), np.array(seen)


def judge(folds: list[Fold], temperatures: Array, prior: Array) -> Verdict:
    """Score the folds' current models. The smoothing toward `prior` is chosen by log loss."""
    if not folds:  # Too few states to hold any out: every model ties.
        mildest = float(temperatures[abs(np.log(temperatures)).argmin()])
        return Verdict(np.zeros(1), np.nan, mildest, 0.01)
    forecasts = [fold.forecasts(temperatures) for fold in folds]
    briers, right, seen = map(np.hstack, zip(*forecasts, strict=True))
    counts = np.concatenate([fold.counts.data for fold in folds])
    base = prior[np.concatenate([fold.counts.indices for fold in folds])]
    best = int(np.round(briers.sum(axis=1) / counts.sum(), 9).argmin())
    fits = [counts @ np.log(seen[best] + s * (base - seen[best])) for s in _SMOOTHINGS]
    scores = -briers[best] * briers.shape[1] / counts.sum()
    accuracy, smoothing = right[best].sum() / counts.sum(), _SMOOTHINGS[np.argmax(fits)]
    return Verdict(scores, float(accuracy), float(temperatures[best]), float(smoothing))
