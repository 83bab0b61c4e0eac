"""Claims about a chapter's results, which stop the tests and never a reader.

A cell's claims are lines of Python in its metadata, so no viewer shows them or runs them.
"""

import copy
import re

from nbformat.v4 import new_code_cell

SEED = re.compile(r"^SEED = \d+", re.M)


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


def with_seed(notebook, seed):
    """Return a copy of ``notebook`` as a reader who changed its ``SEED`` would run it."""
    notebook = copy.deepcopy(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if not any(SEED.search(cell.source) for cell in cells):
        raise ValueError("the chapter has no line `SEED = <number>`")
    for cell in cells:
        cell.source = SEED.sub(f"SEED = {seed}", cell.source)
    return notebook
