"""Keep a fitted attribute in a shape, as in ``(n_metrics_, d)``, from being read as a link."""

import re


def escape(app, what, name, obj, options, lines):
    for i, line in enumerate(lines):
        if field := re.match(r"(:(?:var|r)?type[^:]*:)(.*)", line):
            lines[i] = field[1] + re.sub(r"(?<=\w)_\b", r"\\_", field[2])


def setup(app):
    app.connect("autodoc-process-docstring", escape, priority=600)  # After napoleon.
    return {"parallel_read_safe": True}
