"""Read the book's plain Markdown and notebooks as MyST, so that Sphinx links and folds them."""

import html
import re
from pathlib import Path

import drafts
import invitations
import markup
import nbformat
import pages
from docutils import nodes
from myst_parser.mdit_to_docutils.base import default_slugify
from sphinx.transforms import SphinxTransform

NOTE = re.compile(r"^> \*\*(Note|Warning|Tip)\.\*\* ?(.*(?:\n>.*)*)", re.M)
CAPTION = re.compile(r'^<a id="(fig-[\w-]+)"></a>', re.M)
REFERENCE = re.compile(r'^<a id="(\w+)"></a>', re.M)


def link(match):
    words, file, fragment = match.groups()
    if not fragment:
        return words if file == "api.md" and words.startswith("`") else match[0]
    if fragment.startswith("eq-"):
        return f"{{eq}}`{fragment}`"
    if fragment.startswith("fig-") or file == "bibliography.md":
        return f"{{ref}}`{words} <{fragment}>`"
    return f"[{words}]({file or ''}#{default_slugify(fragment)})"


def note(match):
    body = re.sub(r"^> ?", "", match[2], flags=re.M)
    return f":::{{{match[1].lower()}}}\n{body}\n:::"


def to_myst(text):
    text = markup.EQUATION.sub(r"$$\n\2\n$$ (\1)", invitations.hidden(text))
    text = CAPTION.sub(r"(\1)=\n{.figure-caption}\n", text)
    text = REFERENCE.sub(r"(\1)=\n{.bibliography-entry}\n", text)
    return markup.outside_code(text, lambda piece: markup.LINK.sub(link, NOTE.sub(note, piece)))


def describe_pictures(cell):
    alt = cell.metadata.get("alt", "")
    cell.metadata["mystnb"] = {"image": {"alt": alt}}
    for data in (output.get("data", {}) for output in cell.outputs):
        if "mmlbook-slider" in data.get("text/html", ""):
            before, after = re.split(r' alt="[^"]*"', data["text/html"], maxsplit=1)
            data["text/html"] = f'{before} alt="{html.escape(alt)}"{after}'


def read(app, docname, source):
    path = Path(app.env.doc2path(docname))
    if path.suffix == ".md":
        source[0] = to_myst(markup.expand(path.stem, source)[0])
    elif path.suffix == ".ipynb":
        notebook = nbformat.reads(source[0], as_version=4)
        notebook.cells = [cell for cell in notebook.cells if not drafts.is_generated(cell)]
        prose = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
        for cell, text in zip(prose, markup.expand(path.stem, [cell.source for cell in prose])):
            cell.source = to_myst(text)
        for cell in notebook.cells:
            if "alt" in cell.metadata:
                describe_pictures(cell)
        source[0] = nbformat.writes(notebook)


class FoldSolutions(SphinxTransform):
    """Turn each section called "Solution" into a closed fold."""

    default_priority = 400

    def apply(self):
        for section in list(self.document.findall(nodes.section)):
            if section[0].astext() == "Solution":
                start = '<details class="solution"><summary>Solution</summary>'
                fold = nodes.container(ids=section["ids"])
                fold += nodes.raw("", start, format="html")
                fold += section.children[1:]
                fold += nodes.raw("", "</details>", format="html")
                section.parent.replace(section, fold)


def number_equations(app, env):
    """Give each equation the number that it has in its notebook."""
    for label, (name, number) in pages.labels().items():
        if label.startswith("eq-"):
            numbers = env.toc_fignumbers.setdefault(f"book/{name}", {})
            numbers.setdefault("displaymath", {})[f"equation-{label}"] = tuple(number.split("."))
    return []


def number_chapters(app, env):
    """Number the chapters as their notebooks do, passing over the page that ends each part."""
    for name in pages.reading_order():
        docname, number = f"book/{name}", pages.chapter_number(name)
        if docname in env.toc_secnumbers:
            numbers = (number,) if number else ()
            env.toc_secnumbers[docname][""] = env.titles[docname]["secnumber"] = numbers
            next(env.tocs[docname].findall(nodes.reference))["secnumber"] = numbers
    return []


def setup(app):
    app.connect("source-read", read)
    app.connect("env-get-updated", number_equations, priority=900)
    app.connect("env-get-updated", number_chapters, priority=900)
    app.add_transform(FoldSolutions)
    return {"parallel_read_safe": True}
