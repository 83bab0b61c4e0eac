"""Put each chapter alone in a folder, for nbval: ``downloads.py FOLDER [chapter ...]``.

A chapter's claims become cells. A few chapters are also laid out with another seed, as a reader
would change it; those must run to the end, whatever they print.
"""

import sys
from pathlib import Path

import claims
import nbformat
import pages

OTHER_SEEDS = {"why": 2, "local_biases": 5, "stochastic_nca": 12}


def lay_out(notebook, folder):
    folder.mkdir(parents=True)
    nbformat.write(notebook, folder / f"{folder.name}.ipynb")


def main(folder, *names):
    for name in names or sorted(path.stem for path in pages.BOOK.glob("*.ipynb")):
        notebook = nbformat.read(pages.path_of(name), as_version=4)
        lay_out(claims.with_claims(notebook), Path(folder, name))
        if name in OTHER_SEEDS:
            changed = claims.with_seed(notebook, OTHER_SEEDS[name])
            for cell in changed.cells:
                cell.metadata.tags = ["nbval-ignore-output"]
            lay_out(changed, Path(folder, f"{name}_with_another_seed"))


if __name__ == "__main__":
    main(*sys.argv[1:])
