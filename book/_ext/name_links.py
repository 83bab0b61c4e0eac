"""Link the library's names, in prose and in code cells, to their entries in the API reference."""

import inspect
import pkgutil
import re
from collections import defaultdict

import api
from docutils import nodes
from sphinx import addnodes
from sphinx.util.nodes import make_refnode

INDEX = "book/paper_index"
NAME = r'<span class="n">\w+</span>'
DOT = r'<span class="o">\.</span>'
DOTTED_NAME = re.compile(rf"(?<!{DOT}){NAME}(?:{DOT}{NAME})?")


def index_names(app, env):
    """Map each way of writing a name, from ``NCA`` to its full path, to its entry."""
    objects = env.get_domain("py").objects
    meanings = defaultdict(dict)
    for name, entry in objects.items():
        parts = name.split(".")
        shortest = 2 if entry.objtype in ("method", "property", "attribute") else 1
        for length in range(shortest, len(parts) + 1):
            meanings[".".join(parts[-length:])][entry.node_id] = entry
    app.entries = {name: found.popitem()[1] for name, found in meanings.items() if len(found) == 1}
    for name in (name for names in api.public().values() for name in names if name in objects):
        app.entries[name.rpartition(".")[2]] = objects[name]  # A public name wins over a namesake.
        if not api.is_constant(name):
            app.entries[api.full_name(pkgutil.resolve_name(name))] = objects[name]
    return []


def find(app, name):
    """Return the entry for ``name``, which may be any path by which a thing can be imported."""
    if name in app.entries or not re.fullmatch(r"\w+(\.\w+)+", name):
        return app.entries.get(name)
    try:
        thing = pkgutil.resolve_name(f"mmlbook.{name.removeprefix('mmlbook.')}")
        return app.entries.get(f"{thing.__module__}.{thing.__qualname__}")
    except (AttributeError, ImportError, ValueError):
        return None


def _definition(name):
    """Return the function or class that the index to the papers calls ``name``, if it is one."""
    package = "mmlbook.book" if name.startswith("experiments.") else "mmlbook"
    try:
        thing = pkgutil.resolve_name(f"{package}.{name}")
    except (AttributeError, ImportError, ValueError):
        return None
    return inspect.unwrap(thing) if hasattr(thing, "__qualname__") else None


def ask_for_sources(app, doctree):
    """Have viewcode publish all that the index names, since the API lists only some of it."""
    if app.env.docname == INDEX:
        things = filter(None, (_definition(n.astext()) for n in doctree.findall(nodes.literal)))
        unseen = addnodes.desc(domain="py", objtype="function")
        for thing in things:
            unseen += addnodes.desc_signature(module=thing.__module__, fullname=thing.__qualname__)
        doctree += unseen


def drop_signatures(app, doctree):
    if app.env.docname == INDEX:
        doctree.remove(doctree.next_node(addnodes.desc))


def link_prose(app, doctree, docname):
    for node in list(doctree.findall(nodes.literal)):
        entry = find(app, re.sub(r"\(.*\)$", "", node.astext()))
        unlinked = isinstance(node.parent, (nodes.paragraph, nodes.strong, nodes.emphasis))
        if entry and unlinked and entry.docname != docname:
            link = make_refnode(app.builder, docname, entry.docname, entry.node_id, node.deepcopy())
            node.replace_self(link)
        elif docname == INDEX and (thing := _definition(node.astext())):
            page, anchor = f"_modules/{thing.__module__.replace('.', '/')}", thing.__qualname__
            node.replace_self(make_refnode(app.builder, docname, page, anchor, node.deepcopy()))


def link_code(app, docname, template, context, doctree):
    if not str(app.env.doc2path(docname)).endswith(".ipynb"):
        return
    imported = api.imports(api.code_of(docname.removeprefix("book/"))) | {"mmlbook": "mmlbook"}

    def link(match):
        first, *rest = re.findall(r">(\w+)<", match[0])
        is_keyword = match.string.startswith('<span class="o">=', match.end())
        if first not in imported or is_keyword:
            return match[0]
        full = imported[first]
        entry = find(app, ".".join([full, *rest])) or find(app, full)
        if not entry:
            return match[0]
        address = app.builder.get_relative_uri(docname, entry.docname)
        return f'<a class="name-link" href="{address}#{entry.node_id}">{match[0]}</a>'

    context["body"] = DOTTED_NAME.sub(link, context["body"])


def setup(app):
    app.connect("doctree-read", ask_for_sources, priority=450)  # viewcode comes at 500.
    app.connect("doctree-read", drop_signatures, priority=550)
    app.connect("env-updated", index_names)
    app.connect("doctree-resolved", link_prose)
    app.connect("html-page-context", link_code)
    return {"parallel_read_safe": True}
