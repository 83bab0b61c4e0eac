"""What an analyst would otherwise use to forecast a wait. Each answers as our regressors do."""

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.preprocessing import StandardScaler

LEVELS = 0.1, 0.9


class Binned:
    """The training outcomes in the same one of 20 bins of a `predictor`, a function of the state.

    That turns a point predictor into a calibrated distribution. With none, it is a constant.
    """

    def __init__(self, predictor=lambda X: np.zeros(len(X))):
        self.predictor = predictor

    def fit(self, X, y):
        values = np.asarray(self.predictor(X))
        tops = np.quantile(values, np.arange(1, 21) / 20, method="inverted_cdf")
        self.edges = np.unique(tops)[:-1]
        self.outcomes = [np.asarray(y)[self._bins(X) == b] for b in range(len(self.edges) + 1)]
        return self

    def _bins(self, X):
        return np.searchsorted(self.edges, self.predictor(X))

    def predict(self, X):
        return np.array([y.mean() for y in self.outcomes])[self._bins(X)]

    def predict_cdf(self, X, values):
        shares = [np.less_equal.outer(y, values).mean(axis=0) for y in self.outcomes]
        return np.array(shares)[self._bins(X)]

    def predict_quantiles(self, X, levels):
        found = [np.quantile(y, levels, method="inverted_cdf") for y in self.outcomes]
        return np.array(found)[self._bins(X)]


class SeparateModels:
    """A model for the chance of passing one threshold, one for the mean, and one for each level."""

    def __init__(self, kind, threshold):
        self.kind, self.threshold = kind, threshold

    def fit(self, X, y):
        self.scaler = StandardScaler().fit(X)
        Z, y = self.scaler.transform(X), np.asarray(y)
        if self.kind == "linear":
            some = slice(None, None, 1 + len(y) // 4000)  # The linear programme is slow.
            quantiles = [QuantileRegressor(quantile=q, alpha=0) for q in LEVELS]
            self.chance = LogisticRegression(max_iter=1000).fit(Z, y > self.threshold)
            self.mean = LinearRegression().fit(Z, y)
            self.quantiles = [model.fit(Z[some], y[some]) for model in quantiles]
            return self
        fit = _tuned if self.kind == "tuned" else lambda model, Z, y: model.fit(Z, y)
        boost = HistGradientBoostingRegressor
        self.chance = fit(HistGradientBoostingClassifier(random_state=0), Z, y > self.threshold)
        self.mean = fit(boost(random_state=0), Z, y)
        self.quantiles = [fit(boost("quantile", quantile=q, random_state=0), Z, y) for q in LEVELS]
        return self

    def predict(self, X):
        return self.mean.predict(self.scaler.transform(X))

    def predict_cdf(self, X, values):
        assert list(values) == [self.threshold]
        return self.chance.predict_proba(self.scaler.transform(X))[:, :1]

    def predict_quantiles(self, X, levels):
        assert tuple(levels) == LEVELS
        return np.transpose([model.predict(self.scaler.transform(X)) for model in self.quantiles])


def _tuned(model, Z, y):
    """Choose the depth and the number of trees on the last fifth of the rows, then refit."""
    cut, losses = len(y) * 4 // 5, {}
    model.set_params(learning_rate=0.05, early_stopping=False, max_iter=300)
    for depth in 3, 6:
        trial = clone(model).set_params(max_depth=depth).fit(Z[:cut], y[:cut])
        if y.dtype == bool:
            stages = (p[:, 1] for p in trial.staged_predict_proba(Z[cut:]))
        else:
            stages = trial.staged_predict(Z[cut:])
        for trees, said in enumerate(stages, start=1):
            losses[depth, trees] = np.mean((said - y[cut:]) ** 2)
            if model.loss == "quantile":
                losses[depth, trees] = mean_pinball_loss(y[cut:], said, alpha=model.quantile)
    depth, trees = min(losses, key=losses.get)
    return model.set_params(max_depth=depth, max_iter=trees).fit(Z, y)
