"""Complete each entry of the API: shared arguments, inherited source, and the derivation."""

import inspect
import pkgutil
import re
from functools import cache

import api
import pages
from numpydoc.docscrape import NumpyDocString
from sphinx import addnodes

import mmlbook

SHARED = re.compile(r"^(\w+(?:, \w+)*)(?: : .*)?\n +As for `([\w.]+)`\.$", re.M)


def _resolve(name, near):
    """Return what ``name`` means in the module ``near``, or else in the library."""
    for module in (near, "mmlbook"):
        try:
            return pkgutil.resolve_name(f"{module}.{name}")
        except (AttributeError, ImportError):
            continue
    raise LookupError(f"A docstring in {near} says 'As for `{name}`', and there is no such thing.")


def spell_out_arguments(app, what, name, thing, options, lines):
    """Replace "As for `Other`" by what the other's docstring says of each of those arguments."""

    def entries(match):
        other = _resolve(match[2], name.rpartition(".")[0])
        sections = NumpyDocString(inspect.getdoc(other))
        described = sections["Attributes"] + sections["Parameters"]
        known = {one: entry for entry in described for one in entry.name.split(", ")}
        text = []
        for argument in match[1].split(", "):
            _, kind, description = known.get(argument, ("", "", [f"As for `{match[2]}`."]))
            text.append(f"{argument} : {kind}" if kind else argument)
            text += [f"    {line}" for line in description]
        return "\n".join(text)

    lines[:] = SHARED.sub(entries, "\n".join(lines)).split("\n")


@cache
def _callers(name):
    chapters = filter(pages.chapter_number, pages.reading_order())
    call = re.compile(rf"(?<!def )\b{name.rpartition('.')[2]}[(,.]")
    return [chapter for chapter in chapters if call.search(api.code_of(chapter))]


def link_derivation(app, what, name, thing, options, lines):
    """Under an equation's summary, name the chapters that derive it and check it."""
    if name.startswith("mmlbook.equations.") and (chapters := _callers(name)):
        links = ", ".join(f":doc:`/book/{chapter}`" for chapter in chapters)
        end = lines.index("") if "" in lines else len(lines)
        lines[end:end] = ["", f"Derived or used in: {links}.", ""]


def point_at_definitions(app, doctree):
    """Give viewcode the place where each method is defined, which may be a parent class."""
    for signature in doctree.findall(addnodes.desc_signature):
        if signature.parent["objtype"] in ("method", "property"):
            member = pkgutil.resolve_name(f"{signature['module']}.{signature['fullname']}")
            member = inspect.unwrap(getattr(member, "fget", member))
            if getattr(member, "__module__", "").startswith(mmlbook.__name__):
                signature["module"], signature["fullname"] = member.__module__, member.__qualname__


def setup(app):
    # Each comes before the handler of numpydoc or viewcode that reads its result.
    app.connect("autodoc-process-docstring", spell_out_arguments, priority=400)
    app.connect("autodoc-process-docstring", link_derivation, priority=400)
    app.connect("doctree-read", point_at_definitions, priority=400)
    return {"parallel_read_safe": True}
