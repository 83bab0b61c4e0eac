"""The forecasters' reading of a raw table, as a transformer for any other estimator."""

from numbers import Number
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .core.fitting import fitting
from .inputs.columns import Column, read_cells
from .inputs.features import Features
from .inputs.reading import distinct_labels, read_target
from .kernels.types import Array


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, text, categories, booleans, dates and gaps into finite features.

    The forecasters do this themselves. Put it before any other learner, in a pipeline. It takes
    frames of pandas, Polars and Arrow, and arrays with NaN, and matches columns by name. A column's
    dtype decides its kind, and nothing is parsed: see :doc:`/book/mixed_data`.

    - A number is kept. A gap gets a typical value, and an indicator if training had gaps.
    - A category gets an indicator for each of its 32 commonest levels, whatever their case and
      spacing. With over 4 levels and a target, it also gets each level's mean outcome. A level
      that was never seen is a gap.
    - A date gives its time, and its place in the day, the week and the year.
    - Nearly unique text is left out, with a warning. Text that is mostly numbers or dates is
      refused.

    In `fit_transform`, a row's mean outcomes come from other rows. So the result differs from that
    of `fit` and then `transform`, as with scikit-learn's ``TargetEncoder``.

    Attributes
    ----------
    columns_ : dict
        How each column was read, by its name.

    Examples
    --------
    >>> import pandas as pd
    >>> from mmlbook import TableEncoder
    >>> frame = pd.DataFrame({"soil": ["clay", "Clay ", "sand", "peat"], "ph": [6, None, 7, 5]})
    >>> encoder = TableEncoder().fit(frame)
    >>> encoder.columns_
    {'soil': '3 categories', 'ph': 'number'}
    >>> encoder.get_feature_names_out().tolist()
    ['soil: clay', 'soil: peat', 'soil: sand', 'ph', 'ph: gap']
    """

    _rules: ClassVar[dict[str, Any]] = {}
    _saved: ClassVar[dict[str, str]] = {"columns": "_columns", "features": "_features"}
    _columns: list[Column]
    _features: Features

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decide how to read each column of `X`. The target `y` may be classes or numbers."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the features of the training rows."""
        with fitting(self) as model:
            cells = read_cells(model, X, learn=True)
            model.columns_ = {column.name: str(column) for column in model._columns}
            features = model._features = Features.fit(cells, model._columns)
            if y is None or not any(column.levels for column in model._columns):
                return np.array(features.apply(cells))
            levels, level = distinct_labels(read_target(y, len(cells)))
            if isinstance(levels[0], Number) and len(levels) > 20:
                targets = levels[level, None].astype(float)
            else:
                targets = level[:, None] == np.argsort(-np.bincount(level), kind="stable")[:20]
            folds = np.random.default_rng(0).permutation(len(cells)) % 5
            return features.fit_means(cells, model._columns, targets, np.ones(len(cells)), folds)

    def transform(self, X: Any) -> Array:
        """Return the features of new rows."""
        check_is_fitted(self)
        return np.array(self._features.apply(read_cells(self, X)))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the name of each feature: its column's, and then what it says of that column."""
        check_is_fitted(self)
        return np.array([str(name) for name in self._features.names(self._columns)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
