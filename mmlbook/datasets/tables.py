"""Two real tables with text categories and gaps, which come with the package. Both need pandas."""

from importlib import import_module
from pathlib import Path
from typing import Any


def _read(name: str) -> Any:
    path = Path(__file__).with_name("data") / f"{name}.csv.xz"
    return import_module("pandas").read_csv(path)


def load_ames() -> Any:
    """Load the 2,930 house sales in Ames, Iowa, from 2006 to 2010 (De Cock 2011).

    Returns
    -------
    pandas.DataFrame
        The outcome, ``Sale_Price`` in dollars, and 73 other columns, of which 40 are text. The
        copy is that of the R package ``modeldata``, which leaves out some ratings of quality.
        A gap in ``Mas_Vnr_Type`` or ``Misc_Feature`` means that the house has none.

    Examples
    --------
    >>> from mmlbook.datasets import load_ames
    >>> load_ames().shape
    (2930, 74)
    """
    return _read("ames")


def load_credit() -> Any:
    """Load 4,454 applications for credit, made public by Lluís Belanche and Gastón Sánchez.

    Returns
    -------
    pandas.DataFrame
        The outcome, ``Status`` ("good" or "bad"), 4 columns of text and 9 of numbers. Six have
        gaps. The copy is ``credit_data`` of the R package ``modeldata``.

    Examples
    --------
    >>> from mmlbook.datasets import load_credit
    >>> load_credit().shape
    (4454, 14)
    """
    return _read("credit")
