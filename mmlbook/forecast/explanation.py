"""A forecast with the past cases behind it, in the user's own columns."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from ..kernels.types import Array
from . import display
from .comparables import CITED, Comparables
from .description import Case, Description, LeftOut, Row, Unusual
from .familiarity import Familiarity

#: A table has at least this many columns, and every one that is cited.
_SHOWN = 10
#: A difference of less than this share of the largest usual one is not cited.
_NEGLIGIBLE = 0.02


class Explanation:
    """One forecast and the cases behind it. It prints as text, and shows as a table.

    Each attribute is computed when it is first read, from the model as it was at `explain`.
    A pickle holds the attributes, and not the model.

    Attributes
    ----------
    prediction : label or float
        The most probable class, or the mean.
    probability : float
        Of the predicted class; NaN for a number.
    summary : str
        The forecast in words, any warning, and what happened in the similar cases.
    unusual : list of str
        The columns that give the query a `familiarity` of .02 or less, worst first. It is empty for
        an ordinary row.
    rows : int array of shape (k,)
        Every training row that has weight, by its position, heaviest first.
    index : array of shape (k,)
        The same rows, by the training frame's index.
    labels : array of shape (k,)
        Their outcomes.
    adjustments : array of shape (k,)
        What the trend adds to each of `labels`, in the outcome's units; 0 without a trend.
    censored : bool array of shape (k,)
    weights : array of shape (k,)
        Their shares of the forecast. What they lack of 1 goes to the overall distribution. With a
        trend they lack nothing, and without censoring ``weights @ (labels + adjustments)`` is then
        the `prediction`.
    distances : array of shape (k,)
    feature_names : list of str
        The user's columns.
    query : list
        The query's value in each column, as it was given; None for a gap.
    cases : list of lists
        The same for each of the few heaviest rows.
    differences : array of shape (n_cases, n_columns)
        How far the query would move, if it took a case's value in one column alone.
    usual : array of shape (n_columns,)
        The same, on average, for a random training row.
    near_by, far_by : list of lists of str
        For each of `cases`, up to two columns that do most to make it near, and far. It is near in
        a column if it differs by less than half of what is `usual`.
    metrics : int array of shape (k,)
        The metric that each row brings; 0 but in `FusedNCA`.
    stress : array of shape (n_metrics, n_columns), or None
        In `FusedNCA`, how much each metric stresses each column: the squared length of a step of
        one standard deviation along it, as a share of the sum over columns.
    description : Description
        All that is shown, as records. `to_dict` gives the same as plain data.
    """

    def __init__(
        self, source: Comparables, query: list[Any], familiarity: Callable[[], Familiarity]
    ) -> None:
        self._source, self._familiarity = source, familiarity
        self._is_adjusted = source.forecast.is_adjusted
        self.query, self.feature_names = query, source.names

    def __getstate__(self) -> dict[str, Any]:
        lazy = [name for name, v in vars(Explanation).items() if isinstance(v, cached_property)]
        names = [*lazy, "_is_adjusted", "query", "feature_names"]
        return {name: getattr(self, name) for name in names}

    @property
    def _observations(self) -> Array:
        return self._source.ranked.observations

    @cached_property
    def prediction(self) -> Any:
        return self._source.answer.prediction

    @cached_property
    def probability(self) -> float:
        return getattr(self._source.answer, "probability", np.nan)

    @cached_property
    def rows(self) -> Array:
        return self._source.seen.rows[self._observations]

    @cached_property
    def index(self) -> Array:
        index = self._source.seen.index
        return self.rows if index is None else index[self.rows]

    @cached_property
    def labels(self) -> Array:
        return self._source.seen.outcomes[self._observations]

    @cached_property
    def adjustments(self) -> Array:
        return self._source.adjustments(self._observations)

    @cached_property
    def censored(self) -> Array:
        return self._source.seen.censored[self._observations]

    @cached_property
    def weights(self) -> Array:
        return self._source.ranked.weights

    @cached_property
    def distances(self) -> Array:
        return self._source.distances

    @cached_property
    def cases(self) -> list[list[Any]]:
        return [self._source.values(observation) for observation in self._source.shown]

    @cached_property
    def differences(self) -> Array:
        return self._source.differences.cases

    @cached_property
    def usual(self) -> Array:
        return self._source.differences.usual

    @cached_property
    def metrics(self) -> Array:
        owner = self._source.gallery.owner
        return np.zeros_like(self.rows) if owner is None else owner

    @cached_property
    def stress(self) -> Array | None:
        return self._source.stress

    @cached_property
    def _reasons(self) -> list[Unusual]:
        return self._familiarity().reasons(self._source.cells)

    @property
    def unusual(self) -> list[str]:
        return [reason.column for reason in self._reasons]

    @cached_property
    def _is_near(self) -> Array:
        return self.differences < self.usual / 2

    @cached_property
    def near_by(self) -> list[list[str]]:
        return self._cite((self.usual - self.differences) * self._is_near)

    @cached_property
    def far_by(self) -> list[list[str]]:
        return self._cite(self.differences * ~self._is_near)

    def _cite(self, values: Array) -> list[list[str]]:
        least = _NEGLIGIBLE * self.usual.max()
        return [self._source.leading(row, 2, least) for row in values]

    @cached_property
    def description(self) -> Description:
        source, cohort = self._source, self._source.cohort
        parts = source.column_adjustments
        adjusting = source.leading(abs(parts).sum(axis=0), CITED)
        cited = {common.column for common in cohort.in_common}
        cited = cited.union(self.unusual, adjusting, *self.near_by, *self.far_by)
        ranked = source.leading(np.where(source.is_text, -np.inf, self.usual), least=-np.inf)
        shown = [name for rank, name in enumerate(ranked) if rank < _SHOWN or name in cited]
        texts, pick = np.compress(source.is_text, self.feature_names).tolist(), source.pick
        query = Row(pick(self.query, texts), pick(self.query, shown))

        cases = []
        for j, (values, near_by, far_by) in enumerate(zip(self.cases, self.near_by, self.far_by)):
            case = Case(
                texts=pick(values, texts),
                values=pick(values, shown),
                row=self.index[j],
                outcome=self.labels[j],
                censored=self.censored[j],
                weight=self.weights[j],
                near_by=near_by,
                far_by=far_by,
                differences=pick(self.differences[j], shown),
                adjustment_by_column=pick(parts[j], adjusting),
            )
            if self._is_adjusted:
                case.adjustment = self.adjustments[j]
                case.adjusted_outcome = case.outcome + case.adjustment
            cases.append(case)

        lighter = self.weights[source.n_cases :]
        left_out = LeftOut(len(ranked) - len(shown), lighter.size, lighter.sum())
        name, answer = source.seen.name, source.answer
        return Description(name, answer, self._reasons, cohort, query, cases, left_out)

    @property
    def summary(self) -> str:
        return "\n".join(display.opening(self.description))

    def to_dict(self) -> dict[str, Any]:
        """Return all that the explanation shows, ready for ``json.dumps``.

        The forecast is "prediction", with "probability" for a class, and for a number "median" and
        the 90% "interval". The other parts are "unusual", "cohort", "query", "cases" and
        "left_out". Dates are text. A gap, a quantile beyond the follow-up, or what does not apply
        is None.
        """
        return self.description.to_dict()

    def __repr__(self) -> str:
        return display.to_text(self.description)

    def _repr_html_(self) -> str:
        return display.to_html(self.description)

    def to_frame(self) -> Any:
        """Return a pandas frame: the query and then its `cases`, with all of the user's columns.

        They follow the columns "outcome", "weight", "near by" and "far by", with "censored" if any
        case is, and "adjustment" if there is a trend. Where the user has a column of such a name,
        ours gains the suffix " of case".
        """
        pandas, k = import_module("pandas"), len(self.cases)
        about: dict[str, Any] = {"outcome": self.labels}
        if self.censored[:k].any():
            about["censored"] = self.censored
        if self._is_adjusted:
            about["adjustment"] = self.adjustments
        near_by, far_by = ([", ".join(n) for n in names] for names in (self.near_by, self.far_by))
        about |= {"weight": self.weights, "near by": near_by, "far by": far_by}
        ours = pandas.DataFrame({name: pandas.array([None, *v[:k]]) for name, v in about.items()})
        values = pandas.DataFrame([self.query, *self.cases], columns=self.feature_names)
        frame = ours.merge(values, left_index=True, right_index=True, suffixes=(" of case", ""))
        return frame.set_axis(["query", *pandas.Index(self.index[:k])])

    def plot(self, ax: Any = None) -> Any:
        """Draw this with `plotting.plot_explanation`, which loads matplotlib; return the axes."""
        return import_module("mmlbook.plotting").plot_explanation(self, ax=ax)
