"""The book's stored results and the experiments that made them, for its chapters to import.

They live in ``book/results`` and ``book/experiments``, and an installation carries a copy, so that
a chapter runs in any folder. They change with the book, and are not part of the library's API.
"""

from pathlib import Path

_HERE = Path(__file__).resolve().parent
_FOLDER = _HERE if (_HERE / "results").is_dir() else _HERE.parents[1] / "book"

__path__ = [str(_FOLDER)]

#: The folder of stored results.
RESULTS = _FOLDER / "results"
