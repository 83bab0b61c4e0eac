"""The index to the papers names only code and tests that exist, and leaves no item out."""

import pkgutil
import re
from pathlib import Path

TESTS = Path(__file__).parent
PAGE = (TESTS.parent / "book" / "paper_index.md").read_text(encoding="utf-8")
ROWS = [
    line[2:-2].split(" | ")
    for line in PAGE.splitlines()
    if line.startswith("| ") and not line.endswith("| Code | Test |")
]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def test_every_function_exists():
    for item, _, code, _ in ROWS:
        assert quoted(code), item
        for name in quoted(code):
            pkgutil.resolve_name(name if name.startswith("experiments.") else f"mmlbook.{name}")


def test_every_test_exists():
    for item, _, _, tests in ROWS:
        assert quoted(tests) or tests == "the chapter", item
        for name in quoted(tests):
            file, function = name.split("::")
            assert f"\ndef {function}(" in (TESTS / file).read_text(encoding="utf-8"), name


def test_every_numbered_item_of_guo_et_al_has_a_row():
    items = [f"({n})" for n in range(1, 12)] + [f"Figure {n}" for n in range(1, 7)]
    listed = {part.removeprefix("and ") for row in ROWS for part in row[0].split(", ")}
    assert {*items, "Lemma 1", "Algorithm 1", "Table 1"} <= listed
