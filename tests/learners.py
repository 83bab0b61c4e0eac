"""Every exported learner, and a small clean data set to try them on."""

from functools import cache

import pytest
from sklearn.base import is_regressor
from sklearn.datasets import load_wine

import mmlbook
from mmlbook.core.learner import MetricLearner

exported = [getattr(mmlbook, name) for name in mmlbook.__all__]
LEARNERS = [cls for cls in exported if isinstance(cls, type) and issubclass(cls, MetricLearner)]
CLASSIFIERS = [mmlbook.DeepNCA, mmlbook.StochasticNCA, mmlbook.FusedNCA]
REGRESSORS = [mmlbook.DeepNCARegressor, mmlbook.StochasticNCARegressor]
FORECASTERS = CLASSIFIERS + REGRESSORS

_X, _y = load_wine(return_X_y=True)
X, y, X_NEW, Y_NEW = _X[::3, :7], _y[::3], _X[1::6, :7], _y[1::6]


def learners(condition=lambda model: True):
    """Parametrise a test over the learner classes whose default instance meets `condition`."""
    chosen = [cls for cls in LEARNERS if condition(cls())]
    return pytest.mark.parametrize("learner", chosen, ids=[cls.__name__ for cls in chosen])


def output(model, X=X_NEW):
    return model.predict(X) if is_regressor(model) else model.predict_proba(X)


@cache
def fitted(learner):
    return learner(standardize=True).fit(X, y)
