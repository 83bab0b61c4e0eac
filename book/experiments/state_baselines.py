"""Rivals of stochastic NCA for yes-or-no outcomes, shared by the queue and the fab.

Each learns from `StateCounts`, and returns a function from states to the chance of "yes".
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mmlbook import StochasticNCA
from mmlbook.core.optimise import lbfgs
from mmlbook.single.nca import nca_objective

BANDWIDTHS = np.geomspace(0.1, 3.2, 16)


def frequencies(counts):
    """Return how often "yes" followed each state."""
    return counts.table @ counts.outcomes.astype(float) / counts.visits


def stochastic_nca(counts):
    model = StochasticNCA().fit_counts(counts)

    def predict(X):
        return model.predict_proba(X)[:, 1]

    predict.dimensions = model.n_components_
    return predict


def kernel_estimates(counts, L, X, bandwidths, leave_out=False):
    """Return the Gaussian kernel estimate under the map L, with a row per bandwidth."""
    out, shares = np.empty((len(bandwidths), len(X))), frequencies(counts)
    for start in range(0, len(X), 100):
        block = X[start : start + 100]
        D = cdist(block @ L.T, counts.states @ L.T, "sqeuclidean")
        if leave_out:
            D[cdist(block, counts.states) == 0] = np.inf
        D -= D.min(axis=1, keepdims=True)
        for i, h in enumerate(bandwidths):
            logits = np.log(counts.visits) - np.minimum(D / h**2, 200)
            out[i, start : start + 100] = softmax(logits, axis=1) @ shares
    return out


def best_kernel(counts, maps, bandwidths=BANDWIDTHS):
    """Choose the map and bandwidth that best predict each training state from the others.

    That is stochastic NCA's own loss. With many states, 1,000 draws by visits stand for them all.
    """
    rows, weights = np.arange(len(counts.states)), counts.visits
    if len(rows) > 1000:
        draws = np.random.default_rng(0).choice(rows, 1000, p=weights / weights.sum())
        rows, weights = np.unique(draws, return_counts=True)
    p = np.array([kernel_estimates(counts, L, counts.states[rows], bandwidths, True) for L in maps])
    q = frequencies(counts)[rows]
    fit = (q * np.log(p + 1e-6) + (1 - q) * np.log(1 - p + 1e-6)) @ weights
    i, j = np.unravel_index(fit.argmax(), fit.shape)
    return lambda X: kernel_estimates(counts, maps[i], X, bandwidths[[j]])[0]


def euclidean_maps(counts):
    """Return the identity in raw units, and in standard deviations."""
    scale = StandardScaler().fit(counts.states, sample_weight=counts.visits).scale_
    return [np.eye(len(scale)), np.diag(1 / scale)]


def euclidean_kernel(counts):
    return best_kernel(counts, euclidean_maps(counts))


def pointwise_nca(counts):
    """Fit NCA to at most 1,000 single observations, then smooth all the counts in its metric."""
    X, y, weights = counts.to_rows()
    size = min(1000, int(weights.sum()))
    drawn = np.random.default_rng(0).multivariate_hypergeometric(weights.astype(int), size)
    X, y = X.repeat(drawn, axis=0), y.repeat(drawn).astype(np.int64)
    scaler = StandardScaler().fit(X)
    Z, start = scaler.transform(X), np.eye(X.shape[1])
    L = (
        lbfgs(lambda L: nca_objective(L, Z, y, 1.0), start, max_iter=50, tol=1e-5)[0]
        / scaler.scale_
    )
    spread = np.sqrt((X @ L.T).var(axis=0).sum())
    return best_kernel(counts, [L / spread], np.geomspace(0.02, 2, 16))


def state_frequency(counts):
    """Use each state's own frequency, and the overall one for a state never seen."""
    shares = frequencies(counts)
    table = dict(zip(map(tuple, counts.states), shares, strict=True))
    overall = np.average(shares, weights=counts.visits)
    return lambda X: np.array([table.get(tuple(x), overall) for x in X])


def logistic_regression(counts):
    X, y, weights = counts.to_rows()
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    model.fit(
        X, y, standardscaler__sample_weight=weights, logisticregression__sample_weight=weights
    )
    return lambda X: model.predict_proba(X)[:, 1]


def gradient_boosting(counts):
    model = GradientBoostingClassifier(random_state=0).fit(*counts.to_rows())
    return lambda X: model.predict_proba(X)[:, 1]


METHODS = {
    "stochastic NCA": stochastic_nca,
    "Euclidean kernel": euclidean_kernel,
    "pointwise NCA": pointwise_nca,
    "state frequency": state_frequency,
    "logistic regression": logistic_regression,
    "gradient boosting": gradient_boosting,
}


def learners(method):
    """Return what a method takes from the library, for its fingerprint."""
    return {"stochastic NCA": StochasticNCA(), "pointwise NCA": (nca_objective, lbfgs)}.get(method)
