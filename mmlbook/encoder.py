"""The forecasters' reading of a raw table, as a transformer for any other estimator."""

from copy import copy
from dataclasses import replace
from numbers import Number
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .core.fitting import fitting
from .inputs.cells import read_cells
from .inputs.columns import Column
from .inputs.features import Features, forget_rare
from .inputs.labels import distinct_labels, read_target
from .kernels.types import Array

#: A numeric target with more values is a number, and not classes. Rarer classes are not averaged.
_MOST_CLASSES = 20
_N_FOLDS = 5


def _read_targets(y: Any, n_rows: int) -> Array:
    """Return a number as one column, and classes as an indicator for each of the commonest."""
    levels, level = distinct_labels(read_target(y, n_rows))
    if isinstance(levels[0], Number) and len(levels) > _MOST_CLASSES:
        return levels[level, None].astype(float)
    commonest = np.argsort(-np.bincount(level), kind="stable")[:_MOST_CLASSES]
    return level[:, None] == commonest


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, text, categories, booleans, dates and gaps into finite features.

    The forecasters do this themselves. Put it before any other learner, in a pipeline. It takes
    frames of pandas, Polars and Arrow, and arrays with NaN, and matches columns by name. A column's
    dtype decides its kind, and nothing is parsed: see :doc:`/book/mixed_data`.

    - A number is kept. A gap gets a typical value, and an indicator if training had gaps.
    - A category gets an indicator for each of its 32 commonest levels. Case and spacing do not
      matter, except in common codes such as "Aa". With over 4 levels and a target, it also gets
      each level's mean outcome. A level that was never seen is a gap.
    - A date or a period gives its time, its place in the day, the week and the year, its calendar,
      and its difference from the table's first date and from the one before. With over four years
      and a target, it also gives the mean outcome of its day of the year.
    - A time of day gives its place in the day.
    - Free text gives its length, and up to 50 components of the TF-IDF of its words.
    - Identifiers, such as names and addresses, are left out, with a warning. Text that is mostly
      numbers or dates is refused.

    In `fit_transform`, a row's mean outcomes come from other rows. So the result differs from that
    of `fit` and then `transform`, as with scikit-learn's ``TargetEncoder``.

    A saved encoder lacks the categories of fewer than five rows, since each may name a person and
    give their outcome. To keep them, pickle it.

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
            has_categories = any(column.levels for column in model._columns)
            if y is None or not (has_categories or features.daily_means):
                return np.array(features.apply(cells))
            n_rows = len(cells)
            targets = _read_targets(y, n_rows)
            folds = np.random.default_rng(0).permutation(n_rows) % _N_FOLDS
            return features.fit_means(cells, model._columns, targets, np.ones(n_rows), folds)

    def transform(self, X: Any) -> Array:
        """Return the features of new rows."""
        check_is_fitted(self)
        return np.array(self._features.apply(read_cells(self, X)))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the name of each feature: its column's, and then what it says of that column."""
        check_is_fitted(self)
        columns = self._columns
        if input_features is not None:
            names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
            columns = [replace(column, name=name) for column, name in zip(columns, names)]
        return np.array([str(name) for name in self._features.names(columns)], object)

    def without_rare_categories(self) -> Self:
        """Return a copy that reads each category of fewer than five training rows as a gap.

        It holds neither their names nor their mean outcomes. This is what `save` writes.
        """
        check_is_fitted(self)
        shared = copy(self)
        shared._columns, shared._features = forget_rare(self._columns, self._features)
        return shared

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
