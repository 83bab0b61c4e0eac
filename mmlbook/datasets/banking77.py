"""Banking77: customers' questions to a bank, in 77 intents."""

import csv
import zipfile
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from ._files import find_file

_URL = (
    "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/"
    "57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/{}.csv"
)
_SHA256 = {
    "train": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
    "test": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
}


def _read(part: str, download: bool) -> tuple[np.ndarray, np.ndarray]:
    url = _URL.format(part)
    names = [f"banking77_{part}.csv", "banking77.zip", "banking_data"]
    path = find_file(*names, url=url, known_hash=_SHA256[part], download=download)
    file: Path | zipfile.Path = path
    if path.suffix != ".csv":
        file = (zipfile.Path(path) if path.suffix == ".zip" else path) / f"{part}.csv"
    with file.open(encoding="utf-8", newline="") as lines:
        texts, intents = zip(*((row["text"], row["category"]) for row in csv.DictReader(lines)))
    return np.array(texts, dtype=object), np.array(intents)


def load_banking77(*, download: bool = True) -> Bunch:
    """Load the 13,083 questions of Casanueva et al. (2020), with their labels and their split.

    PolyAI publishes them under CC BY 4.0. The loader looks in the folder named by
    ``MMLBOOK_DATA``, then in the user's cache, for the owners' folder ``banking_data`` or a
    ``banking77.zip`` of its two files, and otherwise downloads them.

    Parameters
    ----------
    download : bool, default=True
        If False, missing files raise `FileNotFoundError` at once.

    Returns
    -------
    Bunch
        ``text_train`` and ``y_train``, of 10,003 rows, and ``text_test`` and ``y_test``, of 3,080.
        The labels are the intents' names.
    """
    (text_train, y_train), (text_test, y_test) = (_read(part, download) for part in _SHA256)
    return Bunch(text_train=text_train, y_train=y_train, text_test=text_test, y_test=y_test)


def load_banking77_embeddings() -> Bunch:
    """Load Banking77 as unit vectors from the sentence model all-MiniLM-L6-v2.

    They are read from ``banking77_minilm.npz``, in the folder named by ``MMLBOOK_DATA`` or in the
    user's cache. ``python -m mmlbook.book.experiments.embed_banking77`` makes that file.

    Returns
    -------
    Bunch
        ``X_train`` and ``X_test``, float32 with 384 columns, and ``y_train`` and ``y_test``. The
        rows are those of `load_banking77`.
    """
    source = "the command python -m mmlbook.book.experiments.embed_banking77"
    with np.load(find_file("banking77_minilm.npz", source=source)) as file:
        vectors = {name: file[name].astype(np.float32) for name in ("X_train", "X_test")}
        return Bunch(**vectors, y_train=file["y_train"], y_test=file["y_test"])
