"""The UCI benchmark sets of Guo et al. (2023), and the sets on which defaults are chosen."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from sklearn.datasets import load_iris, load_wine

from mmlbook.datasets._files import EMBEDDED, find_file

#: The 15 sets of Table 1 in Guo et al. (2023).
PAPER_SETS = (
    "auto", "balance", "breast", "cars", "chess", "cleve", "glass", "heart", "ilpd", "letter",
    "pima", "segment", "solar", "vote", "wilt",
)  # fmt: skip
#: The 13 other sets, the only benchmark data on which the learners' defaults were chosen.
DEVELOPMENT_SETS = (
    "australian", "blood", "cmc", "control", "crx", "dermatology", "german", "ionosphere", "iris",
    "monk1", "vehicle", "waveform", "wine",
)  # fmt: skip
#: The sets that need no download. Iris and Wine are development sets; the rest are the paper's.
EMBEDDED_SETS = (
    "balance", "chess", "glass", "heart", "iris", "letter", "pima", "segment", "wilt", "wine",
)  # fmt: skip

_URL = (
    "https://raw.githubusercontent.com/array12138/MML-LMF/"
    "9fc9ee809f4f7836061c5bb5b68039c6a5660872/dataset.mat"
)
_SHA256 = "7d9ad2f6e73aaa4e09d0d7359618307b123a3c7c45da8818b0c841021ac63ea8"
_MISSING = -99999
_ALL_SETS = sorted(PAPER_SETS + DEVELOPMENT_SETS)
_FROM_SCIKIT_LEARN = {"iris": load_iris, "wine": load_wine}


def load_benchmark(name: str, *, download: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Load one of the benchmark sets, all from the UCI Machine Learning Repository.

    The sets in `EMBEDDED_SETS` come with the package. The others are read from ``dataset.mat``,
    the file that Guo et al. (2023) released. It is looked for in the folder named by the
    environment variable ``MMLBOOK_DATA``, then in the user's cache, and is otherwise downloaded.

    Parameters
    ----------
    name : str
        One of `PAPER_SETS` or `DEVELOPMENT_SETS`, in any letter case.
    download : bool, default=True
        If False, a missing ``dataset.mat`` raises `FileNotFoundError` at once.

    Returns
    -------
    X : ndarray of shape (n, d)
        float64, with categories as integer codes. Auto, Breast, Cleve and Crx have missing
        values, given as NaN.
    y : ndarray of shape (n,)
        Classes numbered from 0.

    Notes
    -----
    Breast's first column is a record number, kept because the paper keeps it. Wilt's first 4,339
    rows are its published training part.

    Examples
    --------
    >>> from mmlbook.datasets import load_benchmark
    >>> X, y = load_benchmark("Balance")
    >>> X.shape
    (625, 4)
    """
    key = str(name).lower()
    if key in EMBEDDED_SETS:
        X, y = _embedded(key)
    elif key in _ALL_SETS:
        path = find_file("dataset.mat", url=_URL, known_hash=_SHA256, download=download)
        X, y = _read_mat(path)[key]
    else:
        known = ", ".join(_ALL_SETS)
        raise ValueError(f"There is no benchmark set called {name!r}. Choose from: {known}.")
    X = np.array(X, dtype=np.float64, order="C")
    X[X == _MISSING] = np.nan
    _, classes = np.unique(y, return_inverse=True)
    return X, classes


@cache
def _embedded(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name == "balance":
        # Left weight and arm, right weight and arm. The scale is level, tips right or tips left.
        X = np.array(list(product(range(1, 6), repeat=4)))
        left, right = X.reshape(-1, 2, 2).prod(axis=2).T
        return X, np.sign(right - left) % 3
    if load := _FROM_SCIKIT_LEARN.get(name):
        return load(return_X_y=True)
    table = np.loadtxt(EMBEDDED / f"{name}.csv.gz", delimiter=",")
    return table[:, :-1], table[:, -1]


@cache
def _read_mat(path: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return {
        name[0].lower().removesuffix("_uni"): (X, y.ravel())
        for X, y, name, _ in loadmat(path)["dataset"]
    }
