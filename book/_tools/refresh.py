"""Run chapters and store their outputs: ``python book/_tools/refresh.py [notebook ...]``.

With no argument, every chapter is run. A notebook is rewritten only if all its cells succeed, and
holds nothing that varies from run to run, so refreshing an unchanged chapter changes nothing.
"""

import hashlib
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

TOOLS = Path(__file__).resolve().parent
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
CELL_METADATA = ("tags", "mystnb")


def normalise(notebook):
    """Drop volatile metadata, and name each cell after its text."""
    notebook.metadata = nbformat.from_dict(METADATA)
    notebook.nbformat_minor = 5
    taken = set()
    for cell in notebook.cells:
        cell.id = cell.source
        while cell.id == cell.source or cell.id in taken:
            cell.id = hashlib.sha256(cell.id.encode()).hexdigest()[:8]
        taken.add(cell.id)
        cell.metadata = {key: cell.metadata[key] for key in CELL_METADATA if key in cell.metadata}
        if "remove-output" in cell.metadata.get("tags", ()):
            cell.outputs = []  # Widgets have random ids, and are of no use without a kernel.


def refresh(path):
    """Run one notebook in its own folder, and replace it with the result."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=1200,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": path.parent}},
    ).execute()
    normalise(notebook)
    draft = path.with_suffix(".tmp")
    nbformat.write(notebook, draft)
    draft.replace(path)


def main(names):
    os.environ["PYTHONSTARTUP"] = str(TOOLS / "isolate.py")
    os.environ.pop("MPLBACKEND", None)  # Any backend but the kernel's own would lose the figures.
    failed = False
    for path in [Path(name) for name in names] or sorted(TOOLS.parent.glob("*.ipynb")):
        try:
            refresh(path)
        except CellExecutionError as error:
            print(f"{path} failed and is unchanged:\n{error}", file=sys.stderr)
            failed = True
        else:
            print(f"{path}: {path.stat().st_size // 1000} kB")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
