"""Index the book paragraph by paragraph, so that ``_static/search.js`` can open at the passage."""

import json
from pathlib import Path

from docutils import nodes
from sphinx import addnodes

PASSAGES = (nodes.paragraph, nodes.row)


def _ancestors(node):
    while node := node.parent:
        yield node


def _words(node):
    """Return the text of ``node``, in which all but the plainest maths is left out."""
    if isinstance(node, nodes.math):
        return "…" if set(node.astext()) & set("\\^_{") else node.astext()
    if isinstance(node, (nodes.raw, nodes.math_block, nodes.system_message)):
        return ""
    if isinstance(node, nodes.Text):
        return node.astext()
    gap = "" if isinstance(node, nodes.TextElement) else " "
    return gap.join(map(_words, node.children))


def _is_passage(node):
    """Is this a paragraph or a table's row, and not a method that many classes inherit?"""
    if not isinstance(node, PASSAGES):
        return False
    around = list(_ancestors(node))
    depth = sum(isinstance(parent, addnodes.desc) for parent in around)
    is_listing = any(type(parent).__name__ == "autosummary_table" for parent in around)
    return depth < 2 and not is_listing and not any(isinstance(p, PASSAGES) for p in around)


def collect(app, doctree, docname):
    page = app.builder.get_target_uri(docname)
    found = app.passages[docname] = []
    for number, node in enumerate(doctree.findall(_is_passage)):
        if text := " ".join(_words(node).split()):
            # The paragraph of a tight list has no tag of its own to carry an id.
            holder = node.parent if isinstance(node.parent, nodes.list_item) else node
            holder["ids"] = holder["ids"] or [f"passage-{number}"]
            sections = [p for p in _ancestors(node) if isinstance(p, nodes.section)]
            titles = dict.fromkeys(_words(s[0]).strip() for s in sections[-1:] + sections[:1])
            found.append([f"{page}#{holder['ids'][0]}", " › ".join(titles), text])


def write(app, error):
    if not error:
        passages = [passage for name in sorted(app.passages) for passage in app.passages[name]]
        script = f"const PASSAGES = {json.dumps(passages, ensure_ascii=False)};"
        Path(app.outdir, "_static", "passages.js").write_text(script, encoding="utf-8")


def add_scripts(app, name, template, context, doctree):
    if name == "search":
        app.add_js_file("passages.js")
        app.add_js_file("search.js", loading_method="defer")


def setup(app):
    app.passages = {}
    app.connect("doctree-resolved", collect)
    app.connect("html-page-context", add_scripts)
    app.connect("build-finished", write)
    return {"parallel_read_safe": True}
