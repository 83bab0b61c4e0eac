"""Put each chapter alone in a folder, for nbval: ``downloads.py FOLDER [chapter ...]``.

A chapter's claims become cells.
"""

import sys
from pathlib import Path

import claims
import nbformat
import pages


def main(folder, *names):
    for name in names or sorted(path.stem for path in pages.BOOK.glob("*.ipynb")):
        notebook = nbformat.read(pages.path_of(name), as_version=4)
        Path(folder, name).mkdir(parents=True)
        nbformat.write(claims.with_claims(notebook), Path(folder, name, f"{name}.ipynb"))


if __name__ == "__main__":
    main(*sys.argv[1:])
