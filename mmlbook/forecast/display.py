"""A `Description` in words and as a table, for a terminal or for a web page."""

from collections.abc import Iterator
from itertools import zip_longest
from textwrap import fill, wrap
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from ..kernels.types import Array
from .description import Case, Description, Range, Row
from .wording import as_text, assignment, column_name, percent

#: In characters: a printed line, and the most that a row's name and a value take before they wrap.
_LINE, _NAME, _VALUE = 88, 30, 22
_WARNINGS = {
    "value": " {0} is unlike any value in the training rows.",
    "combination": " Similar training rows with {1} seldom or never have {0}.",
    "partner": "",
    "distance": " {0} sets it apart from the nearest training row.",
}

_PAGE = {
    "class": "tex2jax_ignore mathjax_ignore",
    "style": "overflow-wrap:anywhere;white-space:normal;width:100%;max-width:50em",
}
_TABLE = {
    "class": "dataframe",
    "style": "width:100%;table-layout:fixed;margin-bottom:1em;font-size:clamp(10px,3vw,13px)",
}
_ROW_STYLE = "display:flex;flex-wrap:wrap;border-bottom:1px solid #8884"
_CELL_STYLE = "box-sizing:border-box;padding:.2em;text-align:left;white-space:normal"
# A row's name takes a quarter of its line, or in a table under 36em wide a line of its own.
_NAME_STYLE = f"{_CELL_STYLE};position:static;flex:0 0 clamp(25%,(36em - 100%)*999,100%)"
_VALUE_STYLE = f"{_CELL_STYLE};flex:1 1 0;min-width:0"


def _warning(description: Description) -> str:
    values = description.query.values | description.query.texts
    given: dict[str | None, str] = {column: assignment(column, values[column]) for column in values}
    warning = "Warning: this query is unusual, so do not rely on the forecast."
    for each in description.unusual:
        warning += _WARNINGS[each.reason].format(given[each.column], given.get(each.partner))
    return warning


def _range(common: Range) -> str:
    low, high = as_text(common.low), as_text(common.high)
    values = f"= {low}" if low == high else f"from {low} to {high}"
    return f"{percent(common.share)} have {column_name(common.column)} {values}"


def _cohort(name: str, description: Description) -> Iterator[str]:
    """Yield the sentences on the similar cases."""
    cohort, answer = description.cohort, description.answer
    size = min(float(f"{cohort.size:.2g}"), cohort.of)
    count = f"about {size:,.0f} of {cohort.of:,.0f}"
    yield f"The forecast rests on the most similar past cases, in effect {count}."
    if cohort.in_common:
        yield f"Counted by weight, {'; '.join(map(_range, cohort.in_common))}."
    event = answer.event(name)
    share, low, high = map(percent, [cohort.share, *cohort.share_interval])
    yield f"In {share} of them, {event} (90% confidence interval {low} to {high})."
    if cohort.mean is not None:
        mean, adjusted = answer.show(cohort.mean), answer.show(cohort.adjusted_mean)
        ending = "" if mean == adjusted else f", or {adjusted} once adjusted to the query"
        yield f"Their mean was {mean}{ending}."
    if round(cohort.weight, 2) < 1:
        own, rest = percent(cohort.weight), percent(1 - cohort.weight)
        yield f"They make up {own} of the forecast;"
        yield f"the overall distribution of all training rows makes up {rest}."


def opening(description: Description) -> Iterator[str]:
    """Yield the paragraphs above the table: the answer, any warning, and the cohort."""
    name = as_text(description.outcome or "the outcome")
    yield description.answer.sentence(name)
    if description.unusual:
        yield _warning(description)
    yield " ".join(_cohort(name, description))


def _outcome_cells(description: Description, case: Case) -> Iterator[tuple[str, str]]:
    """Yield the cells of a case that stand above its values, each with the name of its row."""
    name, show = as_text(description.outcome or "outcome"), description.answer.show
    bound = "over " if case.censored else ""
    yield "training row", as_text(case.row)
    yield "weight in forecast", f"{case.weight:.2%}"
    yield name, f"{bound}{show(case.outcome)}"
    if case.adjustment is not None:
        rest = case.adjustment
        yield "adjustment", show(case.adjustment, "+")
        for column, part in case.adjustment_by_column.items():
            yield f"– for {column_name(column)}", show(part, "+")
            rest -= part
        yield "– for the rest", show(rest, "+")
        yield f"adjusted {name}", f"{bound}{show(case.adjusted_outcome)}"


def _rows(description: Description) -> Iterator[list[str]]:
    query, cases = description.query, description.cases
    yield ["", "query", *(f"case {j}" for j, _ in enumerate(cases, 1))]
    for cells in zip(*(_outcome_cells(description, case) for case in cases)):
        (name, *_), texts = zip(*cells)
        yield [name, "", *texts]
    for column in query.values:
        yield [column_name(column), *(as_text(row.values[column]) for row in (query, *cases))]


def table(description: Description) -> Array:
    """Return rows of text, each with its name, the query's cell and then each case's."""
    return np.array([*_rows(description)])


def _row_note(row: Row) -> Iterator[str]:
    for column, text in row.texts.items():
        yield assignment(column, text)
    if isinstance(row, Case):
        for words, columns in ("most alike in", row.near_by), ("differs most in", row.far_by):
            if columns:
                yield f"{words} {' and '.join(map(column_name, columns))}"


def notes(description: Description) -> Iterator[str]:
    """Yield the lines below the table: each row's text and likeness, and what is left out."""
    cases, left = description.cases, description.left_out
    for j, row in enumerate([description.query, *cases]):
        if note := "; ".join(_row_note(row)):
            yield f"Case {j}: {note}" if j else f"Query: {note}"
    if any(case.censored for case in cases):
        yield 'An outcome "over" a value is censored: the case was followed only that far.'
    if any(case.adjustment is not None for case in cases):
        yield "An adjustment allows for the ways in which the case differs from the query."
    n_shown, omitted = len(cases), []
    shown = f"Shown: the {n_shown} {'case' if n_shown == 1 else 'cases'} of most weight."
    if left.cases:
        omitted.append(f"{left.cases:,} lighter ones, with {percent(left.weight)} of the weight")
    if left.columns:
        omitted.append(f"{left.columns:,} of the less important columns")
    yield f"{shown} Not shown: {', and '.join(omitted)}." if omitted else shown


def _split(description: Description) -> tuple[list[Array], list[int]]:
    """Return tables that fit a line, each with the names and the query, and their widths."""
    rows = table(description)
    name, query, *cases = np.strings.str_len(rows).max(axis=0)
    name, query, case = np.minimum([name, query, max(cases, default=1)], [_NAME, _VALUE, _VALUE])
    n_cases = (_LINE - name - query - 2) // (case + 2)
    left, right = np.hsplit(rows, [2])
    parts = np.hsplit(right, range(n_cases, len(cases), n_cases))
    return [np.hstack([left, part]) for part in parts], [name, query, *[case] * n_cases]


def _lines(description: Description) -> Iterator[str]:
    parts, widths = _split(description)
    for text in opening(description):
        yield fill(text, _LINE)
        yield ""
    for part in parts:
        for row in part:
            for pieces in zip_longest(*map(wrap, row, widths), fillvalue=""):
                yield "  ".join(map(str.ljust, pieces, widths)).rstrip()
        yield ""
    for text in notes(description):
        yield fill(text, _LINE, subsequent_indent="  ")


def to_text(description: Description) -> str:
    """Return the explanation in lines of at most 88 characters. Long values wrap."""
    return "\n".join(_lines(description))


def to_html(description: Description) -> str:
    """Return the explanation as HTML that takes the width of its place, however narrow."""
    page, (parts, _) = Element("div", _PAGE), _split(description)
    answer, *others = opening(description)
    SubElement(page, "p", style="font-weight:bold").text = answer
    for text in others:
        SubElement(page, "p").text = text
    for part in parts:
        grid = SubElement(page, "table", _TABLE)
        for name, *values in part:
            line = SubElement(grid, "tr", style=_ROW_STYLE)
            SubElement(line, "th", style=_NAME_STYLE).text = name
            for value in values:
                SubElement(line, "td", style=_VALUE_STYLE).text = value
    for text in notes(description):
        SubElement(page, "p", style="font-size:.85em;margin:0").text = text
    return tostring(page, "unicode", method="html")
