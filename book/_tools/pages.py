"""The book's pages: their reading order, their titles, and the numbers of what they label."""

import json
import re
from collections import Counter
from functools import cache
from pathlib import Path

import yaml

BOOK = Path(__file__).resolve().parents[1]
ROOT = BOOK.parent
ANCHOR = re.compile(r'<a id="((eq|fig)-[\w-]+)"></a>')
FENCE = re.compile(r"(^```.*?^```$)", re.M | re.S)
TAKEAWAYS = "takeaways_"  # The page that ends a part is no chapter.


def path_of(name):
    """Return the file of the page ``name``, which is a notebook unless a text page exists."""
    text = BOOK / f"{name}.md"
    return text if text.exists() else BOOK / f"{name}.ipynb"


@cache
def parts():
    """Return the contents as (caption, is it numbered?, the names of its pages)."""
    toc = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))
    return [
        (part["caption"], "numbered" in part, [Path(p["file"]).name for p in part["chapters"]])
        for part in toc["parts"]
    ]


def reading_order():
    """Return the name of every page that exists, from the front page on."""
    names = ["index", *(name for _, _, names in parts() for name in names)]
    return [name for name in names if path_of(name).exists()]


def chapter_number(name):
    """Return the number of a chapter, or None for a page that has none."""
    numbered = [name for _, is_numbered, names in parts() if is_numbered for name in names]
    numbered = [name for name in numbered if not name.startswith(TAKEAWAYS)]
    return numbered.index(name) + 1 if name in numbered else None


@cache
def prose(name):
    """Return all the Markdown of a page, as it is on disk."""
    path = path_of(name)
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return text
    cells = json.loads(text)["cells"]
    return "\n\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")


def headings(text):
    return re.findall(r"^#+ (.+)$", FENCE.sub("", text), re.M)


def title(name):
    return headings(prose(name))[0]


def prerequisites(name):
    """Return the pages that a chapter's "You need" links to, or None if it does not say."""
    opening = prose(name).partition("\n## ")[0]
    stated = re.search(r"\bYou\s+need\b(?:.+\n?)+", opening)
    return stated and re.findall(r"\]\((\w+)\.ipynb", stated[0])


def number_labels(name, text):
    """Return {label: number} for the equations and figures in ``text``, the prose of ``name``."""
    chapter = chapter_number(name)
    prefix = f"{chapter}." if chapter else ""
    counts, numbers = Counter(), {}
    for label, kind in ANCHOR.findall(text):
        counts[kind] += 1
        numbers[label] = f"{prefix}{counts[kind]}"
    return numbers


def labels():
    """Return {label: (page, number)} for the whole book."""
    return {
        label: (name, number)
        for name in reading_order()
        for label, number in number_labels(name, prose(name)).items()
    }
