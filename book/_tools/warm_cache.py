"""Fit every learner once, so that numba's cache holds their loops before a reader needs them."""

import warnings

import numpy as np
from sklearn.base import is_regressor

import mmlbook
from mmlbook.core.learner import MetricLearner

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    X = np.random.default_rng(0).normal(size=(400, 4))
    for learner in (getattr(mmlbook, name) for name in mmlbook.__all__):
        if isinstance(learner, type) and issubclass(learner, MetricLearner):
            for n in 100, 400:  # Some loops work in float32 on larger tables.
                y = X[:n, 0] * X[:n, 1]
                learner().fit(X[:n], y if is_regressor(learner()) else y > 0).predict(X)
