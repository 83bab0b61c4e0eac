"""From the cells of a raw table to finite features, on which a distance can be learned."""

from collections import Counter
from dataclasses import field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ..kernels.blocks import block_rows, run_blocks
from ..kernels.dense import spaced_rows
from ..kernels.types import Array
from .categories import FEWEST_ROWS
from .columns import Column
from .dates import DAYS_IN_YEAR, LEAST_SPANS, PERIODS, YEAR, calendar
from .means import SAMPLE_ROWS, FoldMeans, LevelMeans
from .parts import cached, part

#: The most categories of a column that get an indicator each, commonest first.
_MOST_INDICATORS = 32
#: A column with more categories than this also gets the mean outcome of each.
_FEW_LEVELS = 4
#: Dates that span longer can meet a holiday five times. Trees alone forecast 30 to 40 for one of
#: 200 that was seen seven times; with the mean outcome of each day of the year, 200.
_DAILY_MEANS_SPAN = (FEWEST_ROWS - 1) * YEAR

#: A feature's column, its kind, and what tells it from the column's others of that kind.
_Feature = tuple[int, str, Any]


def is_graded(F: Array) -> Array:
    """Say which features take more than two values."""
    return ((F.min(axis=0) < F) & (F.max(axis=0) > F)).any(axis=0)


def _typical(values: Array) -> float:
    """Return the mean of the middle half of the values that are not gaps, or 0 if all are."""
    some = spaced_rows(values, SAMPLE_ROWS)
    ordered = np.sort(some[~np.isnan(some)]).astype(float)
    n = len(ordered)
    quarter = n // 4
    return ordered[quarter : n - quarter].mean() if n else 0.0


def _count_codes(cells: Array, rows: Array | None, n_levels: int) -> Array:
    """Return the rows of one column that have a gap, and then those that have each code."""
    return np.bincount(np.fmax(cells + 1, 0).astype(np.int64), rows, n_levels + 1)


def category_counts(
    columns: list[Column], cells: Array, rows: Array | None = None
) -> dict[int, Array]:
    """Return, for each column of categories, its rows with a gap and then with each category.

    Each row of `cells` stands for so many `rows`, or for one.
    """
    return {
        c: _count_codes(cells[:, c], rows, len(column.levels))
        for c, column in enumerate(columns)
        if column.kind == "category"
    }


@part("features")
class Features:
    """The features of each column, in the columns' order.

    A number is itself, with a typical value for a gap. A date is a number, its cycles, its calendar
    and its differences from other dates, and over many years the mean outcome of its day. A time of
    day is its cycle. A category has indicators, and with many levels their mean outcomes. Free text
    is its length and its components. Where training had gaps, one more indicator marks them.
    """

    #: The columns that are numbers, and what stands in for a gap in each.
    numbers: Array
    fills: Array
    #: How many training rows had a gap, in every column of the cells.
    gaps: Array
    #: (column, code) for each indicator. The code of a gap is -1.
    indicators: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    #: (column, cycle) for each sine and cosine.
    cycles: list[tuple[int, str]] = field(default_factory=list)
    #: By column, a row of mean outcomes for each category, and then one for a gap.
    means: dict[int, Array] = field(default_factory=dict)
    #: (column, part) for each part of a date's calendar.
    calendar: list[tuple[int, str]] = field(default_factory=list)
    #: The dates that span enough years to get the mean outcome of each day of the year.
    daily_means: list[int] = field(default_factory=list)
    #: (column, column subtracted from it, what stands in for a gap) for each difference of dates.
    differences: list[tuple[int, int, float]] = field(default_factory=list)
    #: The column of free text that each component belongs to.
    components: list[int] = field(default_factory=list)
    #: The columns of two categories and no gaps. Their one indicator is 1/2 for any other value.
    binary: list[int] = field(default_factory=list)
    #: The `category_counts` of the training rows; None if a file of an earlier format lacked them.
    counts: dict[int, Array] | None = None
    #: (column, code) for each category that `strata` sets apart.
    new_categories: list[tuple[int, int]] = field(default_factory=list)

    @classmethod
    def fit(cls, cells: Array, columns: list[Column], rows: Array | None = None) -> Self:
        """Choose all features but the mean outcomes. A row of cells stands for so many `rows`."""
        gaps = np.isnan(cells).sum(axis=0)
        unset = np.empty(0)
        features = cls(unset, unset, gaps, counts=category_counts(columns, cells, rows))
        numbers, indicators = [], []
        for c, (column, values, n_gaps) in enumerate(zip(columns, cells.T, gaps)):
            has_gaps = 0 < n_gaps < len(cells)
            if column.kind == "category":
                indicators += features._choose_indicators(c, values, len(column.levels))
            elif column.kind == "time":
                features.cycles.append((c, "day"))
            elif column.kind != "identifier" and not (has_gaps and _is_scarce(values, rows)):
                numbers.append(c)
            if column.embedding:
                features.components += [c] * column.embedding.axes.shape[1]
            if has_gaps:
                indicators.append((c, -1))
        features.numbers = np.array(numbers, np.int64)
        features.fills = np.array([_typical(cells[:, c]) for c in numbers])
        features.indicators = np.array(indicators, np.int64).reshape(-1, 2)
        features._add_dates(cells, [c for c in numbers if columns[c].kind == "date"])
        return features

    def _choose_indicators(self, c: int, values: Array, n_levels: int) -> list[tuple[int, int]]:
        """Return the indicators of a column's commonest categories. Two categories need one."""
        n_gaps, *counts = _count_codes(values, None, n_levels)
        if n_levels == 2:
            if not n_gaps:
                self.binary.append(c)
            return [(c, 1)]
        commonest = np.argsort(np.negative(counts), kind="stable")[:_MOST_INDICATORS]
        return [(c, code) for code in np.sort(commonest)]

    def _add_dates(self, cells: Array, dates: list[int]) -> None:
        """Add the cycles and the calendar that vary, and the differences between the `dates`."""
        for c in dates:
            seconds = np.unique(cells[:, c])
            seconds = seconds[~np.isnan(seconds)]
            if not len(seconds):
                continue
            self.cycles += [(c, name) for name, p in PERIODS.items() if np.ptp(seconds % p)]
            span = np.ptp(seconds)
            for name, values in calendar(seconds).items():
                if span > LEAST_SPANS[name] and np.ptp(values):
                    self.calendar.append((c, name))
            if span > _DAILY_MEANS_SPAN and (c, "day of month") in self.calendar:
                self.daily_means.append(c)
        from_first = [(dates[0], c) for c in dates[2:]]
        for earlier, c in [*pairwise(dates), *from_first]:
            self.differences.append((c, earlier, _typical(cells[:, c] - cells[:, earlier])))

    def fit_means(
        self, cells: Array, columns: list[Column], targets: Array, weights: Array, folds: Array
    ) -> Array:
        """Add the categories' mean `targets`; return features whose means are from other `folds`.

        So no training row has its own outcome among its features.
        """
        sizes = [len(column.levels) for column in columns]
        many = {c: size for c, size in enumerate(sizes) if size > _FEW_LEVELS}
        many |= dict.fromkeys(self.daily_means, DAYS_IN_YEAR)
        if not many:
            return self.apply(cells)
        outcomes = FoldMeans(targets, weights, folds)
        out_of_fold = []
        for c, n_levels in sorted(many.items()):
            codes = self._mean_codes(cells, c, n_levels)
            fewest = FEWEST_ROWS if c in self.daily_means else 0
            self.means[c], of_rows = outcomes.encode(codes, n_levels, fewest)
            out_of_fold.append(of_rows)
        F = self.apply(cells)
        is_mean = self.kinds(columns) == "mean"
        F[:, is_mean] = np.hstack(out_of_fold)
        return F

    def _mean_codes(self, cells: Array, c: int, n_levels: int) -> Array:
        """Return each row's place among a column's means: `n_levels` for a gap, and any beyond."""
        values = cells[:, c]
        if c in self.daily_means:
            days = calendar(np.nan_to_num(values))["day of year"]
            values = np.where(np.isnan(values), n_levels, days)
        return np.fmin(values, n_levels).astype(np.int64)

    def with_new_categories(self, cells: Array, targets: Array, rows: Array) -> Self:
        """Return the features with the categories of a new gallery that `strata` must set apart.

        The map cannot tell a category that it never saw from the others. One is set apart if it has
        enough `rows` for its own mean of the `targets` to say more than the overall mean.
        """
        weights = rows / rows.mean()
        outcomes = LevelMeans(targets - np.average(targets, axis=0, weights=weights), weights)
        new = []
        for c, trained in (self.counts or {}).items():
            held = _count_codes(cells[:, c], rows, 0)[1:]
            n_levels = len(held)
            sizes, _, prior_rows = outcomes.sums(self._mean_codes(cells, c, n_levels), n_levels)
            enough = np.flatnonzero((held >= FEWEST_ROWS) & (sizes[:-1] >= prior_rows))
            common = np.flatnonzero(trained[1:] >= FEWEST_ROWS)
            new += [(c, code) for code in np.setdiff1d(enough, common)]
        return replace(self, new_categories=new)

    def strata(self, cells: Array) -> Array:
        """Return a number for each row, equal for rows with the same `new_categories`, or none."""
        columns, codes = np.array(self.new_categories, np.int64).reshape(-1, 2).T
        labels = np.random.default_rng(0).integers(2**48, size=len(codes))
        return (cells[:, columns] == codes) @ labels

    def _layout(self) -> tuple[list[_Feature], Array]:
        """Return each feature's column, kind and detail, and its place in the blocks of `apply`."""

        def build() -> tuple[list[_Feature], Array]:
            waves = [(c, f"{w} of {cycle}") for w in ("sine", "cosine") for c, cycle in self.cycles]
            listed: list[_Feature] = [(c, "number", None) for c in self.numbers]
            listed += [(c, "indicator", code) for c, code in self.indicators]
            listed += [(c, "calendar", name) for c, name in waves + self.calendar]
            listed += [(c, "number", earlier) for c, earlier, _ in self.differences]
            for c, width in Counter(self.components).items():
                listed += [(c, "text", f"component {k}") for k in range(width)]
            for c, table in self.means.items():
                listed += [(c, "mean", f"mean {k}") for k in range(table.shape[1])]
            order = np.argsort([c for c, _, _ in listed], kind="stable")
            return [listed[place] for place in order], order

        return cached(self, len(self.means), build)

    @property
    def sources(self) -> Array:
        """The user's column that each feature comes from."""
        listed, _ = self._layout()
        return np.array([c for c, _, _ in listed], np.int64)

    def kinds(self, columns: list[Column]) -> Array:
        """Say whether each feature is a "number" or the running time of a "date", both unbounded.

        The others are "calendar", which includes cycles, "indicator", "mean" and "text".
        """
        listed, _ = self._layout()
        kinds = []
        for c, kind, detail in listed:
            own = columns[c].kind
            kinds.append(own if detail is None and own in ("date", "text") else kind)
        return np.array(kinds)

    def names(self, columns: list[Column]) -> list[Any]:
        """Return a name for each feature."""
        listed, _ = self._layout()
        names = []
        for c, kind, detail in listed:
            column = columns[c]
            if kind == "indicator":
                level = "gap" if detail < 0 else column.levels[detail]
                detail = f"rare {detail}" if level is None else level
            elif kind == "number" and detail is not None:
                detail = f"since {columns[detail].name}"
            elif column.embedding:
                detail = detail or "length"
            names.append(column.name if detail is None else f"{column.name}: {detail}")
        return names

    def apply(self, cells: Array) -> Array:
        """Return the features of some cells. Plain numbers without gaps are not copied."""
        _, order = self._layout()
        n_rows, n_columns = cells.shape
        n_features = len(order)
        is_plain = n_features == len(self.numbers) == n_columns
        if is_plain and not np.isnan(cells.min()):
            return cells
        F = np.empty((n_rows, n_features))

        def fill(a: int, b: int) -> None:
            F[a:b] = self._unordered(cells[a:b]).take(order, axis=1)

        run_blocks(fill, n_rows, 2 * block_rows(n_features))
        return F

    def _unordered(self, cells: Array) -> Array:
        """Return the features kind by kind, as `_layout` lists them."""
        filled = cells.astype(float)
        numbers = filled[:, self.numbers]
        numbers = np.where(np.isnan(numbers), self.fills, numbers)
        filled[:, self.numbers] = numbers
        components = filled[:, cells.shape[1] - len(self.components) :]
        means = [
            table[self._mean_codes(cells, c, len(table) - 1)] for c, table in self.means.items()
        ]
        dates = self._apply_dates(cells, filled)
        return np.column_stack([numbers, self._apply_indicators(cells), *dates, components, *means])

    def _apply_indicators(self, cells: Array) -> Array:
        columns, codes = self.indicators.T
        is_binary = cached(self, "binary", lambda: np.isin(columns, self.binary))
        values = cells[:, columns]
        indicators = np.where(codes < 0, np.isnan(values), values == codes)
        return np.where(is_binary & ~(values < 2), 0.5, indicators)

    def _apply_dates(self, cells: Array, filled: Array) -> list[Array]:
        """Return the sines, the cosines, the calendar and the differences, one feature each."""
        turns = [filled[:, c] / PERIODS[cycle] % 1 for c, cycle in self.cycles]
        angles = 2 * np.pi * np.array(turns)
        features = [*np.nan_to_num([*np.sin(angles), *np.cos(angles)])]
        calendars = {c: calendar(filled[:, c]) for c in dict(self.calendar)}
        features += [calendars[c][name] for c, name in self.calendar]
        for c, earlier, fill in self.differences:
            features.append(np.nan_to_num(cells[:, c] - cells[:, earlier], nan=fill))
        return features


def _is_scarce(values: Array, rows: Array | None) -> bool:
    """Say whether a column is gaps but for a few rows, which its typical value would give away."""
    n_present, n_gaps = np.bincount(np.isnan(values), rows)
    return n_present < min(FEWEST_ROWS, n_gaps)


def forget_rare(
    columns: list[Column], features: Features, cells: Array | None = None, rows: Array | None = None
) -> tuple[list[Column], Features]:
    """Remove the name and the mean outcome of each category that had under five training rows.

    It is then read as a gap. A gallery that stays with the model, whose `cells` stand for so many
    `rows` each, keeps the names that it holds, and the means of which it has as many rows.
    """
    if features.counts is None:
        return columns, features
    if cells is None:
        cells = np.empty((0, len(columns)))
    columns, means, counts = list(columns), dict(features.means), dict(features.counts)
    for c, held in category_counts(columns, cells, rows).items():
        column, trained = columns[c], counts.get(c, np.zeros(1))
        n_trained = len(trained)  # Categories that arrived later have the later codes.
        is_common = trained >= FEWEST_ROWS
        is_kept = is_common | (held[:n_trained] >= trained)
        counts[c] = trained * is_kept
        if c in means:
            table = means[c]
            gap_last = np.roll(is_kept[: len(table), None], -1)
            means[c] = np.where(gap_last, table, 0.0)
        is_named = held > 0
        is_named[:n_trained] |= is_common
        pairs = zip(column.levels, is_named[1:])
        levels = tuple(level if named else None for level, named in pairs)
        columns[c] = replace(column, levels=levels)
    return columns, replace(features, means=means, counts=counts)
