"""The methods of the book's Table 1, and that comparison on any data in one call."""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import mmlbook
from mmlbook import evaluation
from mmlbook.inputs.labels import distinct_labels, read_numbers, read_target


class _Method(NamedTuple):
    label: str
    estimator: BaseEstimator
    grid: Any = None


# The first setting of a grid wins ties.
_METHODS = {
    "euclidean": _Method("Euclidean", mmlbook.Mahalanobis()),
    "nca": _Method("NCA", mmlbook.NCA(), {"penalty": [1, 0.1, 5]}),
    "lmnn": _Method("LMNN", mmlbook.LMNN(), {"n_targets": [3, 6]}),
    "gmml": _Method("GMML", mmlbook.GMML(), {"t": [0.5, 0.3, 0.1]}),
    "gnsml": _Method("GNSML (reconstruction)", mmlbook.GNSML(), [{}, {"penalty": [1e-2]}]),
    "anml": _Method(
        "ANML (reconstruction)", mmlbook.ANML(), [{}, {"gamma_same": [-1], "pull": [0.5]}]
    ),
    "mmlmnn": _Method("MM-LMNN", mmlbook.MMLMNN(), {"penalty": [10, 300, 0.3]}),
    "scml": _Method("SCML (global)", mmlbook.SCML(), {"penalty": [1e-3, 1e-2]}),
    "localscml": _Method("SCML (local)", mmlbook.LocalSCML(), {"penalty": [1e-3, 1e-2]}),
    "cmml": _Method("CMML", mmlbook.CMML(), [{}, {"penalty": [1e-2], "coupling": [0.1]}]),
    "lift": _Method(
        "LIFT (reconstruction)", mmlbook.LIFT(), [{}, {"n_metrics": [6]}, {"partners": ["random"]}]
    ),
    "mmllmf": _Method(
        "MML-LMF", mmlbook.MMLLMF(), [{"k1": [3], "k2": [3]}, {"k1": [1], "k2": [1]}]
    ),
    "fusednca_3nn": _Method("FusedNCA (3-NN)", mmlbook.FusedNCA(n_neighbors=3)),
    "fusednca": _Method("FusedNCA (own vote)", mmlbook.FusedNCA()),
    "forest": _Method("Random forest", RandomForestClassifier()),
    "svm": _Method(
        "RBF SVM",
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": [1, 10, 100], "svc__gamma": ["scale", 0.01, 0.25]},
    ),
    "kissme": _Method("KISSME", mmlbook.KISSME(standardize=True), {"ridge": [1e-6, 1.0]}),
    "xqda": _Method("XQDA", mmlbook.XQDA(standardize=True)),
    "itml": _Method("ITML", mmlbook.ITML()),
    "cdml": _Method("CDML", mmlbook.CDML(), {"partners": ["nearest", "random"]}),
    "mmllmf_ranked": _Method(
        "MML-LMF (ranked, global)",
        mmlbook.MMLLMF(1, constraints="ranked", k1=10, k2=10, n_rounds=8, pull=0.01, max_metrics=1),
    ),
    "mmllmf_auto": _Method("MML-LMF (auto)", mmlbook.MMLLMF(prior="auto", constraints="auto")),
    "deepnca": _Method("DeepNCA", mmlbook.DeepNCA()),
}
_REGRESSORS = {
    "euclidean": _Method(
        "Euclidean",
        make_pipeline(StandardScaler(), KNeighborsRegressor()),
        {"kneighborsregressor__n_neighbors": [5, 3, 10]},
    ),
    "mlkr": _Method("MLKR", mmlbook.MLKR()),
    "stochasticnca": _Method("Stochastic NCA", mmlbook.StochasticNCARegressor()),
    "deepnca": _Method("DeepNCA", mmlbook.DeepNCARegressor()),
    "forest": _Method("Random forest", RandomForestRegressor()),
}


def _is_quantity(y: Any) -> bool:
    """Say whether `y` holds numbers to predict, and not classes; refuse if it could be either."""
    target = read_target(y)
    if str(getattr(y, "dtype", "")) == "category":
        return False
    numeric = isinstance(target[0], Number)  # Durations count, and are refused with advice.
    values, codes = distinct_labels(read_numbers(target) if numeric else target)
    if numeric and (values % 1).any():
        return True
    n_values = len(values)
    few = n_values <= min(10 if numeric else np.inf, len(target) / 2)
    numbered = numeric and values[0] in (0, 1) and np.ptp(values) == n_values - 1
    repeated = np.bincount(codes).min() > 1
    if few or (numbered and repeated):
        return False
    raise ValueError(
        f"y holds {n_values:,} different values. If they are quantities, such as prices or "
        "counts, give numbers and regression=True. If they name classes, pass regression=False."
    )


def compare(
    X: ArrayLike,
    y: ArrayLike,
    methods: Iterable[str] | None = None,
    *,
    extra: Mapping[str, BaseEstimator] | None = None,
    regression: bool | None = None,
    plot: bool = True,
    **options: Any,
) -> evaluation.Comparison:
    """Run the comparison of the book's Table 1 on your own data: a table and a plot.

    Each method is tuned and fitted on the training part of 20 random 70/30 splits and scored on
    the rest. That is over a thousand fits, so on large data start with fewer `methods` or a
    smaller ``n_splits``.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n, d)
        Numbers in any units, with NaN for missing values. A frame may also hold text, categories
        and dates: see `mmlbook.evaluation.compare`.
    y : array-like of shape (n,)
        Class labels, or numbers to predict.
    methods : list of str, optional
        By default all of: euclidean, nca, lmnn, gmml, gnsml, anml, mmlmnn, scml, localscml, cmml,
        lift, mmllmf, fusednca_3nn, fusednca, forest, svm, kissme, xqda, itml, cdml, mmllmf_ranked,
        mmllmf_auto and deepnca. For regression: euclidean, mlkr, stochasticnca, deepnca and forest.
        Letter case does not matter.
    extra : dict, optional
        Estimators of your own, by name, to run beside these.
    regression : bool, optional
        Whether to compare regressors, by R². By default they are compared if `y` has a value
        that is not a whole number. Whole numbers are classes if there are at most ten, or if they
        run from 0 or 1 with no gap and each occurs twice; for others you must say.
    plot : bool, default=True
        Draw `mmlbook.plotting.plot_comparison` on a new figure.
    **options
        ``n_splits``, ``cv``, ``groups``, ``scoring``, ``random_state``, ``path`` (to resume),
        ``n_jobs`` and ``verbose`` of `mmlbook.evaluation.compare`, and its ``grids`` for the
        `extra` estimators.

    Returns
    -------
    mmlbook.evaluation.Comparison
        Print it for the table.

    Examples
    --------
    >>> from mmlbook import compare
    >>> from mmlbook.datasets import load_benchmark
    >>> X, y = load_benchmark("wine")
    >>> compare(X, y, ["euclidean", "forest"], n_splits=2, plot=False).scores.shape
    (2, 2)
    """
    if regression is None:
        regression = _is_quantity(y)
    known, kind = (_REGRESSORS, "regressor") if regression else (_METHODS, "classifier")
    if methods is None:
        methods = known
    names = [methods] if isinstance(methods, str) else methods
    estimators, grids = {}, {}
    for name in names:
        method = known.get(str(name).lower())
        if not method:
            raise ValueError(
                f"There is no method called {name!r}. Choose from {', '.join(known)}, or pass "
                f"your own {kind} in `extra`."
            )
        estimators[method.label] = method.estimator
        grids[method.label] = method.grid
    extra = extra or {}
    if taken := estimators.keys() & extra:
        raise ValueError(f"The names {sorted(taken)} in `extra` belong to standard methods.")
    grids.update(options.pop("grids", None) or {})
    result = evaluation.compare({**estimators, **extra}, X, y, grids=grids, **options)
    if plot:
        from mmlbook.plotting import plot_comparison

        plot_comparison(result)
    return result
