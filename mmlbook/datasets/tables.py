"""Real tables with categories, dates and gaps, which come with the package. All need pandas."""

from importlib import import_module
from typing import Any

from ._files import EMBEDDED


def _read(name: str, **options: Any) -> Any:
    return import_module("pandas").read_csv(EMBEDDED / f"{name}.csv.xz", **options)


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


def load_texas_homes() -> Any:
    """Load the monthly home sales of 46 areas in Texas, from January 2000 to July 2015.

    Returns
    -------
    pandas.DataFrame
        ``city``, ``date`` (the month's first day), the number of ``sales``, their ``median`` price
        in dollars, the active ``listings``, and the ``inventory`` in months. The numbers have gaps.
        The data are the Texas A&M Real Estate Center's, as ``txhousing`` in the R package
        ``ggplot2`` has them.

    Examples
    --------
    >>> from mmlbook.datasets import load_texas_homes
    >>> load_texas_homes().shape
    (8602, 6)
    """
    return _read("texas_homes", parse_dates=["date"])


def load_rotterdam() -> Any:
    """Load 2,982 breast cancer patients of the Rotterdam tumour bank (Royston and Altman 2013).

    Returns
    -------
    pandas.DataFrame
        ``dtime``, the days from surgery to death or to the last follow-up, and ``death``, which is
        1 if the patient died then. ``rtime`` and ``recur`` say the same of a relapse. The others
        are known at surgery: ``pid`` (a number), ``year``, ``age``, ``meno`` (1 after the
        menopause), the tumour's ``size`` and ``grade``, the positive lymph ``nodes``, the receptors
        ``pgr`` and ``er``, and the treatments ``hormon`` and ``chemo``. The copy is that of the R
        package ``survival``.

    Examples
    --------
    >>> from mmlbook.datasets import load_rotterdam
    >>> load_rotterdam().shape
    (2982, 15)
    """
    return _read("rotterdam")
