import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics import auc, roc_auc_score

from mmlbook import MMLLMF, StochasticNCA, StochasticNCARegressor
from mmlbook.plotting import plot_components, plot_nearest_state_roc, plot_projected_states

NAMES, LATE = ["$\\nope$", "_é", "a<b"], "late $\\nope$"


def sample(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (400, 3))
    return pd.DataFrame(X, columns=NAMES), np.where(rng.random(400) < X[:, 0] / 3, LATE, "early")


@pytest.fixture(scope="module", params=[1, 2])
def model(request):
    return StochasticNCA(request.param).fit(*sample(0))


def test_heat_map_shows_the_map_and_the_names_as_typed(model):
    ax = plot_components(model)
    ax.figure.canvas.draw()
    assert_allclose(ax.images[0].get_array(), model.components_)
    assert [label.get_text() for label in ax.get_xticklabels()] == NAMES


def test_states_are_coloured_by_frequency_and_sized_by_visits(model):
    ax = plot_projected_states(model)
    ax.figure.canvas.draw()
    X, y = sample(0)
    table = X.assign(late=y == LATE).groupby(NAMES).late.agg(["mean", "size"])
    table = table.sort_values("size", kind="stable")
    dots = ax.collections[0]
    assert_allclose(dots.get_array(), table["mean"])
    assert_allclose(dots.get_sizes() / dots.get_sizes().max(), table["size"] / table["size"].max())
    assert_allclose(dots.get_offsets()[:, 0], model.transform(table.index.to_frame())[:, 0])


@pytest.mark.parametrize("k", [1, 5])
def test_roc_is_that_of_the_nearest_other_states(model, k):
    X, y = sample(1)
    ax = plot_nearest_state_roc(model, X, y, n_neighbors=k)
    for line, L in zip(ax.lines, [model.components_, np.eye(3)], strict=False):
        D = cdist(X.to_numpy() @ L.T, model.states_ @ L.T)
        D[cdist(X, model.states_) == 0] = np.inf
        pooled = (np.sort(D, axis=1)[:, [k - 1]] * (1 + 1e-9) >= D) @ model.counts_
        expected = roc_auc_score(y == LATE, pooled[:, 1] / pooled.sum(axis=1))
        assert auc(*line.get_data()) == pytest.approx(expected, abs=2e-3)


def test_refusals(model):
    X, y = sample(0)
    with pytest.raises(ValueError, match="outcome must be one of"):
        plot_projected_states(model, outcome="lost")
    with pytest.raises(ValueError, match="with and without"):
        plot_nearest_state_roc(model, X[y == LATE], y[y == LATE])
    with pytest.raises(ValueError, match="3 features"):
        plot_components(model, feature_names=["one"])
    with pytest.raises(TypeError, match="needs a StochasticNCA"):
        plot_projected_states(StochasticNCARegressor(n_init=1).fit(X, y == LATE))


def test_a_model_with_several_metrics_is_refused_by_name():
    model = MMLLMF(1).fit(*sample(0))
    for plot in plot_projected_states, plot_components:
        with pytest.raises(TypeError, match="MMLLMF lacks"):
            plot(model)


def test_with_random_ties_each_observation_hears_one_nearest_state():
    X = np.repeat([[0], [1], [2]], 4, axis=0)
    model = StochasticNCA().fit(X, [0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1])
    queries, y = [[1]] * 1000 + [[0]] * 1000, [1] * 1000 + [0] * 1000
    for ties, rate in ("random", 0.5), ("pool", 1):  # State 1 hears 1/4 or 3/4, and state 0 1/2.
        _, true = plot_nearest_state_roc(model, queries, y, ties=ties).lines[1].get_data()
        assert true[1] == pytest.approx(rate, abs=0.05)
