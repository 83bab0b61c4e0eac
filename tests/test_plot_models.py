"""Plots of fitted models, checked against models whose answers are known."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier

from mmlbook import MMLLMF, NCA
from mmlbook.datasets import make_regions
from mmlbook.plotting import (
    plot_decision_regions,
    plot_fusion_path,
    plot_local_metrics,
    plot_loss_curve,
)

X, y, _ = make_regions(120, 2, 3, random_state=0)


class Given(BaseEstimator):
    """A model whose metric at a point is `metric(point)`."""

    def __init__(self, metric):
        self.metric = metric

    def fit(self):
        self.fitted_ = True
        return self

    def local_metrics(self, X):
        return np.array([self.metric(x) for x in np.asarray(X)])


def outline(ellipse):
    turn = np.linspace(0, 2 * np.pi, 13)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    return ellipse.get_patch_transform().transform(circle) - ellipse.center


@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-6, 1.0, 1e6]))
def test_an_ellipse_is_a_contour_of_the_metric_in_any_units(seed, unit):
    units = np.array([1.0, 1.0, unit])
    A = np.random.default_rng(seed).uniform(-1, 1, (3, 3))
    M = (A.T @ A + np.eye(3)) / np.outer(units, units)
    model, ax = Given(lambda x: M).fit(), Figure().subplots()
    plot_local_metrics(model, X * units, features=(2, 0), n_ellipses=2, ax=ax)
    assert len(ax.patches) == 2
    v = outline(ax.patches[0])
    squared = np.sum(v @ M[np.ix_([2, 0], [2, 0])] * v, axis=1)
    np.testing.assert_allclose(squared, squared[0], rtol=1e-6)


@pytest.mark.parametrize(("same_area", "ratio"), [(True, 1), (False, 4)])
def test_areas_are_equal_or_stand_for_one_distance(same_area, ratio):
    model = Given(lambda x: np.eye(3) * (4 if x[0] > 0.5 else 1)).fit()
    ellipses = plot_local_metrics(model, X, y, same_area=same_area).patches
    area = {e.center[0] > 0.5: e.width * e.height for e in ellipses}
    assert area[False] / area[True] == pytest.approx(ratio)


def test_a_singular_metric_is_capped_and_a_zero_one_left_out():
    model = Given(lambda x: np.diag([float(x[0] > 0.5), 0, 0])).fit()
    ellipses = plot_local_metrics(model, X).patches
    assert ellipses and all(e.center[0] > 0.5 and np.isfinite(e.width) for e in ellipses)
    assert not plot_local_metrics(Given(lambda x: np.zeros((3, 3))).fit(), X).patches


def test_regions_have_the_colour_of_the_predicted_class():
    labels = np.where(X[:, 0] > 0.5, "right", "left")
    model = KNeighborsClassifier(1).fit(X, labels)
    ax = plot_decision_regions(model, X, np.full(len(X), "right"), resolution=10)
    image, (left, right) = ax.images[0].get_array(), ax.collections
    assert len(left.get_offsets()) == 0  # An absent class does not shift the colours.
    np.testing.assert_allclose(image[5, 0, :3], to_rgb(left.get_facecolor()[0]))
    np.testing.assert_allclose(image[5, -1, :3], to_rgb(right.get_facecolor()[0]))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("plot", [plot_local_metrics, plot_decision_regions])
def test_names_are_drawn_as_typed(plot):
    frame = pd.DataFrame(X, columns=["$a^$", "b", "<é_>"])
    labels = np.array(["$1 or $^", "_other"])[y]
    model = MMLLMF(random_state=0).fit(frame, labels)
    ax = plot(model, frame, labels, features=("<é_>", "$a^$"))
    ax.figure.savefig(io.BytesIO(), dpi=30)  # Either name would fail here if read as maths.
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("<é_>", "$a^$")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$1 or $^", "_other"]
    with pytest.raises(ValueError, match="feature names"):
        plot(model, frame[frame.columns[::-1]])


def test_the_fusion_path_passes_through_the_score_of_the_chosen_step():
    model = MMLLMF(random_state=0).fit(X[:80], y[:80])
    *_, test, chosen = plot_fusion_path(model, X[80:], y[80:]).lines
    assert chosen.get_xdata()[0] == model.n_metrics_
    assert [model.n_metrics_, model.score(X[80:], y[80:])] in test.get_xydata().tolist()
    assert len(plot_fusion_path(model).lines) == 2


def test_the_loss_curve_is_the_history():
    model = NCA().fit(X, y)
    np.testing.assert_array_equal(plot_loss_curve(model).lines[0].get_ydata(), model.loss_history_)


def test_refusals_name_the_cause():
    model = KNeighborsClassifier().fit(X, y)
    with pytest.raises(NotFittedError):
        plot_loss_curve(NCA())
    with pytest.raises(TypeError, match="fusion path, which KNeighborsClassifier lacks"):
        plot_fusion_path(model)
    for features in [(0, 0), (0, 3), (0, 1, 2), ("a", 1)]:
        with pytest.raises(ValueError, match="two different columns"):
            plot_decision_regions(model, X, features=features)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        plot_decision_regions(model, X, y[1:])
