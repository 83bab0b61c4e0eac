"""Which values are one category, and which text holds numbers or dates in place of categories."""

import re
import unicodedata
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ..kernels.types import Array

#: A category or a word is rare if it occurs in fewer rows. A shared model holds nothing of it.
FEWEST_ROWS = 5
#: Case tells codes apart, and not words. A code has no three letters in a row, as in "mW" and
#: "250.0", or only doubled letters, as in the genotype "AaBb".
_CODE = re.compile(r"(?i)(?!.*[^\W\d]{3}).*|((\w)\2++\W?)+")
#: In a categorical dtype, a word's spelling is a category too if it has this share of its rows.
_DECLARED_SHARE = 0.2
#: Text that looks like numbers or dates is read as categories if it has so few values: months, say.
_FEW_VALUES = 12
#: With more values than this, "12 kg" is a number and its unit. With fewer, "3b" is a code.
_MANY_VALUES = 20

_INTEGER = re.compile(r"0*(\d+)(\.0+)?")  # Files spell one code as 7, 007 and 7.0.
_NUMBER = r"[-+(]?[$€£]? ?[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)?[%$€£)]?"
_UNIT = r" ?[a-z°²]{0,4}(/[a-z]{1,3})?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY_AND_MONTH = r"\d{1,4}[-/. ]+(\d\d?|[a-z]{3,9})|" + _MONTH + r" \d\d?"
_DATE = f"({_DAY_AND_MONTH})" + r",?[-/. ]+\d{2,4}.*|\d\d?:\d\d.*"

#: By key, the rows of each value that has that key.
Spellings = dict[str, dict[Any, int]]

REMEDIES = {
    "dates": "Convert dates with pandas.to_datetime.",
    "numbers": "Convert numbers, without their units and thousands' commas, with "
    r"pandas.to_numeric(X[name].str.replace(',', '').str.extract(r'(-?\d*\.?\d+)')[0]). "
    "If commas are decimal points, replace them with '.'.",
}


def is_gap(value: Any) -> bool:
    """Say whether a value is missing, or blank text."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def spelling_of(value: Any) -> str:
    """Return a value as text with single spaces, or "" for a gap."""
    if is_gap(value):
        return ""
    if isinstance(value, (float, np.floating)):
        value = int(value) if value.is_integer() else np.float32(value)
    words = unicodedata.normalize("NFKC", str(value)).split()
    return " ".join(words).removesuffix(" 00:00:00")  # A date equals its midnight.


def key_of(value: Any) -> str:
    """Return what all spellings of a category share, or "" for a gap."""
    text = spelling_of(value).casefold()
    code = _INTEGER.fullmatch(text)
    return code[1] if code else {"true": "1", "false": "0"}.get(text, text)


def count_spellings(values: list[Any], places: Array) -> Spellings:
    """Count the rows, which hold these `places` among the `values`, by key. Gaps are left out."""
    spellings: Spellings = defaultdict(dict)
    for value, count in zip(values, np.bincount(places).tolist()):
        level = value if isinstance(value, (int, float)) else str(value)
        rows = spellings[key_of(value)]
        rows[level] = rows.get(level, 0) + count
    spellings.pop("", None)
    return spellings


def extend_levels(levels: tuple[Any, ...], spellings: Spellings, declared: bool) -> tuple[Any, ...]:
    """Return `levels`, and after them the categories that are new among `spellings`.

    Spellings with one key are one category, but for common codes such as "AA" and "Aa".
    """
    known_keys = set(map(key_of, levels))
    known_spellings = set(map(spelling_of, levels))
    new = []
    for key, rows in sorted(spellings.items()):
        least_for_word = _DECLARED_SHARE * sum(rows.values()) if declared else np.inf
        distinct = {}
        for value, count in Counter(rows).most_common():
            text, spelling = str(value), spelling_of(value)
            is_common = count >= FEWEST_ROWS and text == text.strip()
            if is_common and (count >= least_for_word or _CODE.fullmatch(spelling)):
                distinct[spelling] = value
        if len(distinct) > 1:
            new += [value for name, value in distinct.items() if name not in known_spellings]
        elif key not in known_keys:
            new.append(max(rows, key=rows.get))  # type: ignore[arg-type]
    return (*levels, *new)


def least_numeric(values: Any) -> str:
    """Return, to show in a message, the first value that does not look like a number."""
    return min(map(str, values), key=lambda text: bool(re.fullmatch(r"[-+\d.e]+", text)))


def find_unparsed(counts: dict[str, int]) -> tuple[str, str] | None:
    """Return "numbers" or "dates", and examples, if text with these `counts` is mostly that.

    Values that recur are sound categories, such as "<1", "1" and ">20". Dates do not recur later.
    """
    sizes = list(counts.values())
    n_rows, n_values = sum(sizes), len(sizes)
    if n_values <= min(_FEW_VALUES, n_rows / FEWEST_ROWS):
        return None
    patterns = {"dates": _DATE}
    if np.quantile(sizes, 0.1) < FEWEST_ROWS:
        patterns["numbers"] = _NUMBER + _UNIT if n_values > _MANY_VALUES else _NUMBER
    for kind, pattern in patterns.items():
        alike = list(filter(re.compile(pattern).fullmatch, counts))
        n_alike = sum(counts[key] for key in alike)
        if 2 * n_alike > n_rows:
            others = sorted(counts.keys() - alike)[:3]
            beside = f", beside {others}" if others else ""
            return kind, f"{max(alike, key=len)!r}{beside}"
    return None
