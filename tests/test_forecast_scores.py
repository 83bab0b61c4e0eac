import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.calibration import calibration_curve

from mmlbook.evaluation.forecasts import censoring_weights, forecast_scores
from mmlbook.plotting.forecasts import plot_calibration


class TrueLaw:
    """The outcome is exponential, and the state is its mean."""

    def predict(self, X):
        return X[:, 0]

    def predict_cdf(self, X, values):
        return stats.expon.cdf(values, scale=X)

    def predict_quantiles(self, X, quantiles):
        return stats.expon.ppf(quantiles, scale=X)


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    X = rng.uniform(0.3, 2, (50_000, 1))
    y, patience = rng.exponential(X[:, 0]), rng.exponential(5, len(X))
    return X, y, np.minimum(y, patience), patience < y


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans())), st.integers(0, 6))
def test_weighted_frequencies_are_scipys_kaplan_meier(rows, horizon):
    y, censored = map(np.array, zip(*rows, (6, False), strict=True))
    weights = censoring_weights(y, censored, horizon)
    truth = stats.ecdf(stats.CensoredData.right_censored(y, censored)).cdf.evaluate(horizon)
    assert weights.sum() == pytest.approx(len(y))
    assert weights @ ((y <= horizon) & ~censored) / len(y) == pytest.approx(truth)


def test_scores_are_their_definitions_and_survive_censoring(sample):
    X, y, seen, censored = sample
    mean, gap = X[:, 0], y - np.log(10) * X[:, 0]
    expected = {
        "brier": np.mean((np.exp(-1.5 / mean) - (y > 1.5)) ** 2),
        "rmse": np.sqrt(np.mean((y - mean) ** 2)),
        "pinball": np.maximum(0.9 * gap, -0.1 * gap).mean(),
        "coverage": np.mean((y >= -np.log(0.9) * mean) & (gap <= 0)),
    }
    assert forecast_scores(TrueLaw(), X, y, 1.5) == pytest.approx(expected)
    weighted = forecast_scores(TrueLaw(), X, seen, 1.5, censored=censored)
    assert weighted == pytest.approx(expected, rel=0.04)
    assert forecast_scores(TrueLaw(), X, seen, 1.5) != pytest.approx(expected, rel=0.1)


def test_calibration_is_scikit_learns_and_the_truth_stays_on_the_diagonal_when_censored(sample):
    X, y, seen, censored = sample
    line = plot_calibration(TrueLaw(), X, y, 1).lines[0]
    expected = calibration_curve(y > 1, np.exp(-1 / X[:, 0]), n_bins=10, strategy="quantile")
    assert_allclose(line.get_data(), expected[::-1])
    for line in plot_calibration(TrueLaw(), X, seen, [0.5, 2], censored=censored).lines[:2]:
        assert_allclose(*line.get_data(), atol=0.025)


def test_a_threshold_beyond_the_follow_up_is_refused():
    with pytest.raises(ValueError, match="followed as far"):
        forecast_scores(TrueLaw(), np.ones((2, 1)), [1, 2], 3, censored=[False, True])


@pytest.mark.parametrize("cap", [1.5, 12])
def test_cutting_outcomes_off_makes_no_score_better(sample, cap):
    X, y = (part[:20_000] for part in sample[:2])
    cut = {"y": np.minimum(y, cap), "censored": y > cap, "threshold": 1}
    whole, found = forecast_scores(TrueLaw(), X, y, 1), forecast_scores(TrueLaw(), X, **cut)
    assert found.pop("brier") == pytest.approx(whole["brier"])
    assert np.isnan(list(found.values())).all()
    assert np.isnan(forecast_scores(TrueLaw(), X, **cut, horizon=cap + 1)["rmse"])
    found = forecast_scores(TrueLaw(), X, **cut, horizon=cap)
    assert found == pytest.approx(forecast_scores(TrueLaw(), X, y, 1, horizon=cap))
    restricted = -X[:, 0] * np.expm1(-cap / X[:, 0])
    assert found["rmse"] == pytest.approx(np.mean((cut["y"] - restricted) ** 2) ** 0.5, rel=1e-3)
    assert found["coverage"] == pytest.approx(0.8, abs=0.02)


def test_a_model_that_cannot_tell_its_upper_quantile_is_scored_up_to_a_horizon(sample):
    class CutOff(TrueLaw):
        def predict_quantiles(self, X, quantiles):
            found = super().predict_quantiles(X, quantiles)
            return np.where(found < 2, found, np.inf)

    X, y = (part[:2000] for part in sample[:2])
    assert forecast_scores(CutOff(), X, y, 1)["pinball"] == np.inf
    scores = [forecast_scores(model(), X, y, 1, horizon=2) for model in (CutOff, TrueLaw)]
    assert scores[0] == scores[1]
