"""Stochastic NCA for outcomes that are classes."""

from ..forecast.classifier import ForecastClassifier
from .base import StateLearner


class StochasticNCA(StateLearner, ForecastClassifier):
    r"""Learn which states have similar chances of each outcome (Laidler et al.).

    State :math:`l` picks another state :math:`h` with probability
    :math:`p_{lh} \propto C_h \exp(-\lVert L(b_l - b_h) \rVert^2)`, where :math:`C_h` counts the
    visits to :math:`h`, and predicts :math:`p(y|b_l) = \sum_h p_{lh} \hat q(y|b_h)`. The map
    minimises :eq:`eq-snca-loss`,

    .. math:: f(L) = -\sum_l \hat q(b_l) \sum_y \hat q(y|b_l) \log p(y|b_l).

    The features that the map reads, its penalty and its rows, and the kernel's width are chosen on
    held-out states or groups. It may read a few selected features, all if there are at most 32,
    or a sparse linear model's forecasts. The less the state tells on held-out data, the nearer
    a new state's forecast is to the overall frequencies. A state that was seen in training keeps
    its own counts (:eq:`eq-snca-seen`), and an estimate that rests on few observations shrinks
    toward the overall frequencies (:eq:`eq-snca-size`).

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The rows of the map; None gives one per feature. "auto" takes the fewest that do as well
        on held-out data as a square map. Rows beyond the features that it reads are zero.
    n_neighbors : int, optional
        Predict by pooling the counts of this many nearest states, and of all that tie with the
        last, with no shrinking. By default, predict by the kernel estimate. It can be changed
        after fitting.
    n_init : int, default=4
        Starts for the map. The best after ten steps carries on.
    penalty : float or "auto", default="auto"
        Adds ``penalty * |L|^2 / min(n, 300 m)`` to the loss, for n observations of m states and
        scaled features. Given a number, the map reads all features, nothing about it is chosen on
        held-out data, and a row must lower the training loss by (d + log n) / 2n. 0 gives the
        poster's plain objective. "auto" means 1 with fewer than 12 states, or with fewer than 100
        that have over ten visits each on average.
    max_states : int, default=2000
        Up to this many states, each is compared with all others in the final fit. Beyond it, and
        on the folds, each is compared with a fixed random batch of ``max_states / 4``. The final
        fit sees at most four times `max_states`, among which rare outcomes keep their place.
    time : str, int or None, default="auto"
        The column that says when each row was observed: the name or position of a column of dates
        or numbers. Rows are then held out in stretches of time. "auto" takes a column of dates if
        there is one, and None takes no column.
    standardize : bool, default=True
        Scale the features inside `fit`, so that their units do not matter.
    max_iter : int, default=200
        The most L-BFGS steps from one start.
    tol : float, default=1e-5
        Stop once a step gains less than this.
    random_state : int, RandomState or None, default=0
        Fixes the starts, samples and folds.
    n_jobs : int, optional
        Threads. They never change the result.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    components_ : ndarray of shape (`n_components_`, d)
        The map L, the poster's A, in raw units, with the widest direction first.
    n_components_ : int
    penalty_ : float
    width_ : float
        The fitted map was divided by this.
    held_out_gain_ : float
        The share of the overall frequencies' Brier score that the map saved on held-out data.
        The choices were made on the same data, so it flatters a little. With fewer than 12
        states, each is left out of its own forecast, but not of the map's fit.
    time_ : str, int or None
        The column of time that was used.
    states_ : ndarray of shape (m, d)
        The distinct training states, sorted.
    counts_ : ndarray of shape (m, C)
        How often each of `classes_` followed each state.
    prior_visits_ : float
        How many of a state's own visits the other states are worth, :eq:`eq-snca-kappa`.
    shrinkage_ : float
        How many observations the overall frequencies are worth. Set it to 0, and
        `prior_visits_` to infinity, for the poster's plain kernel estimate.
    columns_, feature_importances_
        As for `DeepNCA`.
    classes_ : ndarray of shape (C,)
    loss_history_ : ndarray
        The penalised loss at each step of the final fit, which starts from a fold's map.
    n_iter_ : int
        The steps of the final fit.

    Notes
    -----
    Counting takes one sort of the observations. After that a step costs
    O(m min(m, `max_states`) (d + C)), and memory is linear in m. A query weighs its nearest
    max(2048, 8 √m) states or so. At least two distinct states and two classes are needed.

    Only the objective is the poster's. We also add 1e-6 to each probability inside the logarithm,
    since an outcome seen in only one state has probability 0. Unless `penalty` is 0, a state
    counts for at most ten times the geometric mean of all states' visits, except in its own
    estimate, so that one idle state cannot drown the rest.

    Observations of one run are correlated: pass `groups`, and score the model on whole
    replications or later days, never on random rows.

    Examples
    --------
    >>> from mmlbook import StochasticNCA
    >>> X, y = [[0], [0], [1], [1], [2], [2]], ["quick", "slow"] * 3
    >>> model = StochasticNCA(n_neighbors=1).fit(X, y, counts=[9, 1, 5, 5, 1, 9])
    >>> model.predict_proba([[0], [1.5]]).round(2)
    array([[0.9, 0.1],
           [0.3, 0.7]])
    """
