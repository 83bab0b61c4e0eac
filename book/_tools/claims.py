"""Claims about a chapter's results, which stop the tests and never a reader.

A cell's claims are lines of Python in its metadata, so no viewer shows them or runs them.
"""

import copy

from nbformat.v4 import new_code_cell


def with_claims(notebook):
    """Return a copy of ``notebook`` in which each cell's claims follow it as a cell."""
    notebook, cells = copy.deepcopy(notebook), []
    for cell in notebook.cells:
        cells.append(cell)
        if claims := cell.metadata.get("claims"):
            # They get a copy of the names, so that the chapter cannot come to depend on them.
            source = "\n".join(claims)
            code = f"get_ipython().compile.cache({source!r})"
            runner = f"exec(compile({source!r}, {code}, 'exec'), dict(globals()))"
            cells.append(new_code_cell(runner, metadata={"tags": ["claims"]}, execution_count=1))
    notebook.cells = cells
    return notebook


def is_claims(cell):
    return "claims" in cell.metadata.get("tags", ())
