"""Comparing methods over many data sets by their ranks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.utils import check_array

from mmlbook.inputs.reading import read_table


class Ranking(NamedTuple):
    """What `rank_methods` returns.

    Examples
    --------
    >>> from mmlbook.evaluation import rank_methods
    >>> rank_methods([[0.9, 0.8, 0.7], [0.6, 0.7, 0.5]]).ranks
    array([1.5, 1.5, 3. ])
    """

    #: Each method's average rank; 1 is best, and tied methods share their ranks.
    ranks: np.ndarray
    #: Friedman's chi-squared statistic, corrected for ties.
    statistic: float
    #: The chance of so large a statistic if all the methods were equally good.
    p_value: float
    #: Two methods differ, by Nemenyi's test, if their average ranks are further apart than this.
    critical_difference: float


def rank_methods(scores: ArrayLike, alpha: float = 0.05) -> Ranking:
    r"""Average ranks, Friedman's test and Nemenyi's critical difference (Demšar, 2006).

    With :math:`N` data sets and :math:`k` methods the critical difference is
    :math:`q_\alpha \sqrt{k(k+1)/(12N)}`, where :math:`q_\alpha` is a quantile of the range of
    :math:`k` standard normal variables.

    Parameters
    ----------
    scores : array-like of shape (n_sets, n_methods)
        Higher is better. The tests need independent rows: different data sets, not overlapping
        splits of one. The p-value is an approximation, meant for ten rows or more.
    alpha : float, default=0.05
        The level of Nemenyi's test.

    Returns
    -------
    Ranking
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha}.")
    ranks = ranks_in_rows(check_array(read_table(scores), dtype=np.float64, ensure_min_features=2))
    n, k = ranks.shape
    centred = ranks - (k + 1) / 2
    totals = centred.sum(axis=0)
    spread = np.vdot(centred, centred)
    between = totals @ totals
    degrees_of_freedom = k - 1
    statistic = float(degrees_of_freedom * between / spread) if spread else 0.0
    quantile = stats.studentized_range.isf(alpha, k, np.inf)
    difference = quantile * np.sqrt(k * (k + 1) / (12 * n))
    p_value = float(stats.chi2.sf(statistic, degrees_of_freedom))
    return Ranking(ranks.mean(axis=0), statistic, p_value, float(difference))


def ranks_in_rows(scores: np.ndarray) -> np.ndarray:
    """Rank each row's scores, 1 for the highest. Scores that differ only by rounding tie."""
    return stats.rankdata(-scores.round(12), axis=1)
