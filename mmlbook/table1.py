"""A learner of your own beside the stored Table 1."""

from collections.abc import Collection
from typing import Any

from sklearn.metrics import accuracy_score

from .datasets import PAPER_SETS
from .evaluation._tuning import Grid, tune_and_fit
from .evaluation.splits import benchmark_split
from .inputs.parameters import COUNT, one_of


def compare_with_table1(
    estimator: Any,
    datasets: Collection[str] = PAPER_SETS,
    *,
    grid: Grid | None = None,
    n_splits: int = 20,
) -> Any:
    """Score a classifier on the splits of the book's Table 1, beside the stored methods.

    Only `estimator` is fitted. This needs pandas, which the extra ``mmlbook[pandas]`` installs.

    Parameters
    ----------
    estimator : classifier
        Any of scikit-learn's kind. It gets features in their raw units, and is left unfitted.
    datasets : list of str, default=PAPER_SETS
        Some of the table's 15 sets. Those outside `mmlbook.datasets.EMBEDDED_SETS` are downloaded.
    grid : dict or list of dict, optional
        Settings to choose among as the table's methods do, on a hold-out of each training part.
    n_splits : int, default=20
        The first so many splits of each set, up to the 20 stored. Letter and Wilt have one.

    Returns
    -------
    pandas.DataFrame
        Mean test accuracies, with a column for each set and one for their "mean", and a row for
        each method, best first. Yours is called "yours". A method that was not run on all these
        splits is left out.

    Examples
    --------
    >>> from mmlbook import PairLearner, compare_with_table1
    >>> table = compare_with_table1(PairLearner(), ["balance", "heart"], n_splits=2)
    >>> list(table.columns)
    ['balance', 'heart', 'mean']
    >>> bool(table.balance["yours"] > table.balance["Euclidean"])
    True
    """
    from mmlbook.book.experiments import table1

    COUNT.check("n_splits", n_splits)
    names = [str(name).lower() for name in ([datasets] if isinstance(datasets, str) else datasets)]
    for name in names or [""]:
        one_of(*PAPER_SETS).check("Each of datasets", name)
    rows = table1.stored().query("dataset in @names and seed < @n_splits")
    scores = rows.pivot_table("accuracy", ["dataset", "seed"], "method").dropna(axis=1)
    for name, seed in scores.index:
        X_train, X_test, y_train, y_test = benchmark_split(name, seed)
        model, _ = tune_and_fit(estimator, grid, X_train, y_train, seed)
        scores.loc[(name, seed), "yours"] = accuracy_score(y_test, model.predict(X_test))
    table = scores.groupby("dataset").mean().T.rename(table1.LABELS).rename_axis(None, axis=1)
    return table.assign(mean=table.mean(axis=1)).sort_values("mean", ascending=False)
