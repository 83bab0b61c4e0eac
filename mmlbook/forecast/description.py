"""All that an explanation shows, as records. Its text, page, plot and JSON are made from these."""

import json
from dataclasses import asdict, dataclass
from math import inf
from typing import Any

import numpy as np

from .wording import as_text, json_value, percent


@dataclass
class ClassAnswer:
    """The most probable class."""

    prediction: Any
    probability: float

    def show(self, outcome: Any, sign: str = "") -> str:
        """Return a class as text."""
        return as_text(outcome)

    def event(self, name: str) -> str:
        """Say what is counted in the cohort, for an outcome of this `name`."""
        return f"{name} was {as_text(self.prediction)}"

    def sentence(self, name: str) -> str:
        """Say the forecast."""
        prediction, chance = as_text(self.prediction), percent(self.probability)
        return f"Forecast of {name}: {prediction}, with a probability of {chance}."


@dataclass
class NumberAnswer:
    """The mean and some quantiles. A quantile that censoring hides is infinite."""

    prediction: float
    median: float
    interval: tuple[float, float]
    #: A round number near the middle of the outcomes.
    threshold: float
    chance_over_threshold: float
    #: Whether any training outcome is censored.
    censored: bool | np.bool_
    largest_outcome: float
    #: The decimals with which an outcome is shown.
    decimals: int

    def show(self, outcome: Any, sign: str = "") -> str:
        """Return a number in the outcome's units. With a `sign` of "+", it always has one."""
        style = f"{sign}z,.{self.decimals}f"
        if outcome == inf:
            return f"more than {self.largest_outcome:{style}}"
        return f"{outcome:{style}}"

    def event(self, name: str) -> str:
        """Say what is counted in the cohort, for an outcome of this `name`."""
        return f"{name} exceeded {self.show(self.threshold)}"

    def sentence(self, name: str) -> str:
        """Say the forecast. With censoring, that is the median and a chance, and not the mean."""
        values = self.prediction, self.median, self.threshold, *self.interval
        mean, median, threshold, low, high = map(self.show, values)
        interval = f"90% interval {low} to {high}" if low != high else f"90% interval {low}"
        if not self.censored:
            return f"Forecast of {name}: {mean} ({interval})."
        return (
            f"Forecast of {name}: a median of {median} ({interval}). "
            f"The chance that it exceeds {threshold} is {percent(self.chance_over_threshold)}."
        )


@dataclass
class Unusual:
    """A column that makes the query unfamiliar."""

    column: str
    #: "value", "distance", "combination" with the column `partner`, or as such a "partner".
    reason: str
    partner: str | None = None


@dataclass
class Range:
    """The `share` of the cohort, by weight, whose value in a column is from `low` to `high`."""

    column: str
    low: Any
    high: Any
    share: float


@dataclass
class Cohort:
    """The similar cases: their effective `size`, out `of` all, and their `weight` together."""

    size: float
    of: float
    weight: float
    in_common: list[Range]
    #: The share that had the forecast class or passed the threshold, with its confidence interval.
    share: float
    share_interval: list[float]
    #: None for classes and for censored outcomes.
    mean: float | None = None
    adjusted_mean: float | None = None


@dataclass
class Row:
    """By column, a row's identifiers and free text, and those of its values that are shown."""

    texts: dict[str, Any]
    values: dict[str, Any]


@dataclass
class Case(Row):
    """A training row that is shown. The fields are as the attributes of `Explanation`."""

    row: Any
    outcome: Any
    censored: bool
    weight: float
    near_by: list[str]
    far_by: list[str]
    differences: dict[str, float]
    #: The largest parts of the adjustment. Without a trend, there are none, and the rest is None.
    adjustment_by_column: dict[str, float]
    adjustment: Any = None
    adjusted_outcome: Any = None


@dataclass
class LeftOut:
    """The numbers of columns and of cases that are not shown, and the weight of those cases."""

    columns: int
    cases: int
    weight: float


@dataclass
class Description:
    """One forecast of the `outcome` of this name, and what it rests on."""

    outcome: str | None
    answer: ClassAnswer | NumberAnswer
    unusual: list[Unusual]
    cohort: Cohort
    query: Row
    cases: list[Case]
    left_out: LeftOut

    def to_dict(self) -> dict[str, Any]:
        """Return the records in the types of JSON, with the answer's fields at the top level."""
        text = json.dumps(asdict(self), default=json_value)
        content = json.loads(text, parse_constant=lambda not_finite: None)
        return content.pop("answer") | content
