"""Stochastic NCA for outcomes that are classes."""

import numpy as np

from ..core.inputs import read_labels
from ..core.learner import MetricClassifier
from ..core.types import Array
from ..core.vote import Vote
from .base import StateLearner
from .counts import StateCounts


class StochasticNCA(StateLearner, MetricClassifier):
    r"""Learn which states have similar chances of each outcome (Laidler et al.).

    State :math:`l` picks another state :math:`h` with probability
    :math:`p_{lh} \propto C_h \exp(-\lVert L(b_l - b_h) \rVert^2)`, where :math:`C_h` counts the
    visits to :math:`h`, and predicts :math:`p(y|b_l) = \sum_h p_{lh} \hat q(y|b_h)`. The map
    minimises :eq:`eq-snca-loss`,

    .. math:: f(L) = -\sum_l \hat q(b_l) \sum_y \hat q(y|b_l) \log p(y|b_l).

    At prediction, a state that was seen in training keeps its own counts, and all other states
    together count as at most `prior_visits_` visits (:eq:`eq-snca-seen`). So the estimate of a
    much visited state tends to its own frequencies.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The rows of the map; None gives one per feature. Under "auto" a row must lower the loss
        by (d + log n) / 2n, for d features and n observations, and by 0.5% of what a square map
        explains.
    n_neighbors : int, optional
        Predict by pooling the counts of this many nearest states, and of all that tie with the
        last. By default, predict by the kernel estimate. It can be changed after fitting.
    n_init : int, default=4
        Starts for each dimension tried. The best after 12 steps carries on.
    penalty : float, default=1.0
        Adds ``penalty * |L|^2 / min(n, 300 m)`` to the loss, for m states and scaled features.
        That restrains the map when observations or states are few. 0 gives the poster's objective.
    max_states : int, default=2000
        Up to this many states, each is compared with all others. Beyond it, starts and dimension
        are chosen on a sample, and then each state is compared with candidates: its 100 nearest
        if they hold 90% of the kernel's weight, or else a random group of ``max_states / 2``.
    standardize : bool, default=True
        Scale the features inside `fit`, so that their units do not matter.
    max_iter : int, default=100
        The most L-BFGS steps from one start.
    tol : float, default=1e-5
        Stop once a step gains less than this.
    random_state : int, RandomState or None, default=0
        Fixes the starts and samples.
    n_jobs : int, optional
        Threads. They never change the result.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, d)
        The map L, the poster's A, in raw units, with the widest direction first.
    n_components_ : int
    states_ : ndarray of shape (m, d)
        The distinct training states, sorted.
    counts_ : ndarray of shape (m, C)
        How often each of `classes_` followed each state.
    prior_visits_ : float
        How many of a state's own visits the other states are worth, estimated from the states
        seen more than once. Set it to infinity for the plain kernel estimate.
    classes_ : ndarray of shape (C,)
    loss_history_ : ndarray
        The penalised loss along the winning run of each stage: the square map, the thinner one,
        and with many states the run on candidates. It may jump between stages.
    n_iter_ : int
        The steps of the last stage.

    Notes
    -----
    Counting takes one sort of the observations. After that a step costs
    O(m min(m, `max_states`) (d + C)), and memory is linear in m. Each distinct query is compared
    with all m states. At least two distinct states and two classes are needed.

    The penalty, the rule for the dimension, the candidates and `prior_visits_` are ours. So is
    adding 1e-6 to each probability inside the logarithm, since an outcome seen in only one state
    has probability 0.

    Observations of one run are correlated: to score the model, hold out whole replications or
    whole states, never random rows.

    Examples
    --------
    >>> X, y = [[0], [0], [1], [1], [2], [2]], ["quick", "slow"] * 3
    >>> model = StochasticNCA(n_neighbors=1).fit(X, y, sample_weight=[9, 1, 5, 5, 1, 9])
    >>> model.predict_proba([[0], [1.5]]).round(2)
    array([[0.9, 0.1],
           [0.3, 0.7]])
    """

    def _read_outcomes(self, counts: StateCounts) -> Array:
        self.classes_, classes = read_labels(counts.outcomes, len(counts.outcomes))
        return classes

    def _keep_states(self) -> None:
        super()._keep_states()
        self._vote = Vote(np.argsort(self._class_order()))

    def _probabilities(self, Z: Array) -> Array:
        counts = self.counts_[:, np.argsort(self._vote.codes)]
        shares = counts / counts.sum(axis=1, keepdims=True)
        return np.minimum(self._smooth(Z, lambda P: P @ shares), 1)
