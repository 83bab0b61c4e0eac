"""Turn an author's shorthand into Markdown that any notebook viewer shows, and back.

====================================  =========================================================
``$$ ... $$ (eq-name)``               an anchor, and the equation with its number as a ``\\tag``
``Figure (fig-name): caption``        an anchor, and the caption after "Figure 1.2."
``[](#eq-name)``, ``[](#fig-name)``   a link that shows the number
``[](#guo2023)``                      a link to the bibliography that shows author and year
``[](fusion.ipynb)``                  a link that shows "Chapter 10 (Fusion)", or a title
====================================  =========================================================
"""

import re

import pages
import references

_BODY = r"((?:(?!\$\$).)+?)"
SHORT_EQUATION = re.compile(rf"^\$\$\s*{_BODY}\s*\$\$ *\((eq-[\w-]+)\)", re.M | re.S)
EQUATION = re.compile(
    rf'<a id="(eq-[\w-]+)"></a>\s*\$\$\s*{_BODY}\s*\\tag\{{[^}}]*\}}\s*\$\$', re.S
)
SHORT_CAPTION = re.compile(r"^Figure \((fig-[\w-]+)\):\s*", re.M)
CAPTION = re.compile(r'<a id="(fig-[\w-]+)"></a>\*\*Figure [^*]*\*\* ')
PAGE_NAME = re.compile(r"Chapter \d+( \(.+\))?|“.+”")
LINK = re.compile(r"\[([^\[\]]*)\]\((\w+\.(?:ipynb|md))?(?:#([^\s)]+))?\)")


def outside_code(text, change):
    """Apply ``change`` to the parts of ``text`` that are not fenced code."""
    pieces = pages.FENCE.split(text)
    pieces[::2] = map(change, pieces[::2])
    return "".join(pieces)


def is_label(fragment):
    return bool(fragment) and fragment.startswith(("eq-", "fig-"))


def page_name(name, in_brackets=False):
    """Return words for a link to a page that fit into a sentence, as its bare title would not."""
    number, title = pages.chapter_number(name), pages.title(name).partition(":")[0]
    if not number:
        return f"“{title}”"
    return f"Chapter {number}" if in_brackets else f"Chapter {number} ({title})"


def names_its_page(words, file):
    """Are the words of this link a page's name, and so ours to keep current?"""
    is_title = " " in words and " ".join(words.split()) == pages.title(file.partition(".")[0])
    return is_title or bool(PAGE_NAME.fullmatch(words))


def shorten(text):
    """Return ``text`` in shorthand, with no numbers in it."""

    def link(match):
        words, file, fragment = match.groups()
        if file and not fragment and (pages.BOOK / file).exists() and names_its_page(words, file):
            return f"[]({file})"
        is_citation = file == "bibliography.md" and fragment
        return f"[](#{fragment})" if is_label(fragment) or is_citation else match[0]

    text = EQUATION.sub(r"$$\n\2\n$$ (\1)", text)
    text = CAPTION.sub(r"Figure (\1): ", text)
    return outside_code(text, lambda piece: LINK.sub(link, piece))


def expand(name, texts):
    """Return the Markdown cells ``texts`` of the page ``name``, numbered and with links filled in.

    A link to something unknown stays empty, for `tests/test_book.py` to report.
    """
    texts = [shorten(text) for text in texts]
    here = pages.number_labels(name, _number("\n\n".join(texts), {}))
    known = {label: place for label, place in pages.labels().items() if place[0] != name}
    known |= {label: (name, number) for label, number in here.items()}

    def link(match):
        words, file, fragment = match.groups()
        if fragment in known:
            page, number = known[fragment]
            words = f"({number})" if fragment.startswith("eq-") else f"Figure {number}"
            return f"[{words}]({'' if page == name else pages.path_of(page).name}#{fragment})"
        before, after = match.string[: match.start()].rstrip(), match.string[match.end() :]
        in_brackets = before.endswith(("(", ";")) and after.startswith((")", ";"))
        if not words and fragment in references.entries():
            return f"[{references.citation(fragment, in_brackets)}](bibliography.md#{fragment})"
        if not words and file and not fragment and (pages.BOOK / file).exists():
            return f"[{page_name(file.partition('.')[0], in_brackets)}]({file})"
        return match[0]

    return [outside_code(_number(t, here), lambda piece: LINK.sub(link, piece)) for t in texts]


def _number(text, numbers):
    def equation(match):
        body, label = match.groups()
        return f'<a id="{label}"></a>\n\n$$\n{body}\n\\tag{{{numbers.get(label)}}}\n$$'

    def caption(match):
        return f'<a id="{match[1]}"></a>**Figure {numbers.get(match[1])}.** '

    return SHORT_CAPTION.sub(caption, SHORT_EQUATION.sub(equation, text))
