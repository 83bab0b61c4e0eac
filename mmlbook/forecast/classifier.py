"""Forecasts of a class."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from ..core.classifier import accuracy
from ..core.gallery import Gallery
from ..inputs.judgements import refuse_judgements
from ..inputs.labels import read_labels, read_target
from ..kernels.types import Array
from .cases import Queries
from .forecaster import Forecaster
from .forecasts import Forecast
from .observations import Observations
from .queries import summaries
from .weights import Weights

#: Up to this many rows may each have a class of their own, as in a first small example.
_TOY_ROWS = 4


class ForecastClassifier(ClassifierMixin, Forecaster):
    """A forecaster whose outcomes are classes."""

    _numeric = False

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        counts: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn the map. If the call fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n, d)
            A frame of pandas, Polars or Arrow may hold text, categories, booleans, dates and gaps,
            and is read as by `TableEncoder`. An array may hold NaN.
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            How much each row matters. Only the proportions count. A row of weight zero is left out.
        counts : array-like of shape (n,), optional
            How many observations each row stands for: the same as repeating it.
        groups : array-like of shape (n,), optional
            Labels for correlated rows, such as those of one day, run or patient. Whole groups are
            held out, so the model is tuned for new groups; for later rows of known ones, use `time`
            alone. With neither, a time series is cut into stretches, with a warning.
        """
        refuse_judgements(self, X, y)
        return self._fit(X, y, sample_weight=sample_weight, counts=counts, groups=groups)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        counts: Any = None,
        groups: Any = None,
    ) -> Self:
        """Add rows to those that forecasts rest on. On an unfitted model, this is `fit`.

        The map is learned again, from all the rows, once they have grown by half, or the new ones
        are forecast clearly worse than held-out ones were, or a constant column starts to vary.
        New classes may appear at any call; those listed in `classes` get a column before they do.
        The other arguments are those of `fit`. A group may go on from one call to the next.
        """
        about = {"sample_weight": sample_weight, "counts": counts, "groups": groups}
        return self._partial_fit(X, y, classes=classes, **about)

    def _observe(
        self,
        X: Any,
        cells: Array,
        y: Any,
        *,
        censored: Any = None,
        classes: Any = None,
        **about: Any,
    ) -> Observations:
        if censored is not None:
            raise ValueError("Only numbers can be censored, and this learner is a classifier.")
        seen = Observations.read(X, cells, read_target(y, len(cells)), False, **about)
        if seen.n_levels > 1:  # The rows of one `partial_fit` may have a single class.
            read_labels(seen.levels, seen.n_levels)  # Refuses numbers that are no labels.
        return seen if classes is None else seen.with_levels(read_target(classes, name="classes"))

    def _learn_from(self, seen: Observations) -> None:
        read_labels(seen.levels, seen.n_levels)  # Refuses a single class too.
        if _TOY_ROWS < seen.n_levels == seen.total_count == seen.n_observations:
            raise ValueError("Every class has one row, and pairs of the same class are needed.")
        super()._learn_from(seen)

    def _keep_rows(self, seen: Observations, gallery: Gallery | None = None) -> None:
        super()._keep_rows(seen, gallery)
        self.classes_ = seen.levels

    def _check_forecasts(
        self, forecast: Forecast, queries: Queries, weights: Weights, new: Observations, rows: Array
    ) -> Array:
        seen, chances = forecast.cases.seen, forecast.probabilities(queries, weights)
        hits = new.outcomes[rows, None].astype(object) == seen.levels.astype(object)
        overall = seen.level_shares
        errors = 1 + np.vecdot(chances, chances - 2 * hits)
        return errors / (1 - overall @ overall or 1.0)

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class, in the order of `classes_`."""
        return self._ask(X, summaries, Forecast.probabilities)

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""

        def most_probable(forecast: Forecast, queries: Queries, weights: Weights) -> Array:
            return forecast.probabilities(queries, weights).argmax(axis=1)

        best = self._ask(X, summaries, most_probable)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict` on `X`, given the true labels `y`."""
        return accuracy(y, self.predict(X), sample_weight)
