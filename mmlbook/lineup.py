"""The methods of the book's Table 1, and that comparison on any data in one call."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mmlbook import evaluation
from mmlbook.multi.cmml import CMML
from mmlbook.multi.fused_nca import FusedNCA
from mmlbook.multi.gnsml import GNSML
from mmlbook.multi.lift import LIFT
from mmlbook.multi.local_scml import LocalSCML
from mmlbook.multi.mmllmf import MMLLMF
from mmlbook.multi.mmlmnn import MMLMNN
from mmlbook.single.anml import ANML
from mmlbook.single.gmml import GMML
from mmlbook.single.lmnn import LMNN
from mmlbook.single.mahalanobis import Mahalanobis
from mmlbook.single.nca import NCA
from mmlbook.single.scml import SCML

_Euclidean = Mahalanobis


class _Method(NamedTuple):
    label: str
    estimator: BaseEstimator
    grid: Any = None


# The first setting of a grid wins ties.
_METHODS = {
    "euclidean": _Method("Euclidean", Mahalanobis()),
    "nca": _Method("NCA", NCA(), {"penalty": [1, 0.1, 5]}),
    "lmnn": _Method("LMNN", LMNN(), {"n_targets": [3, 6]}),
    "gmml": _Method("GMML", GMML(), {"t": [0.5, 0.3, 0.1]}),
    "gnsml": _Method("GNSML (reconstruction)", GNSML(), [{}, {"penalty": [1e-2]}]),
    "anml": _Method("ANML (reconstruction)", ANML(), [{}, {"gamma_same": [-1], "pull": [0.5]}]),
    "mmlmnn": _Method("MM-LMNN", MMLMNN(), {"penalty": [10, 300, 0.3]}),
    "scml": _Method("SCML (global)", SCML(), {"penalty": [1e-3, 1e-2]}),
    "localscml": _Method("SCML (local)", LocalSCML(), {"penalty": [1e-3, 1e-2]}),
    "cmml": _Method("CMML", CMML(), [{}, {"penalty": [1e-2], "coupling": [0.1]}]),
    "lift": _Method(
        "LIFT (reconstruction)", LIFT(), [{}, {"n_metrics": [6]}, {"partners": ["random"]}]
    ),
    "mmllmf": _Method("MML-LMF", MMLLMF(), [{"k1": [k], "k2": [k]} for k in (3, 1)]),
    "fusednca_3nn": _Method("FusedNCA (3-NN)", FusedNCA(n_neighbors=3)),
    "fusednca": _Method("FusedNCA (own vote)", FusedNCA()),
    "forest": _Method("Random forest", RandomForestClassifier()),
    "svm": _Method(
        "RBF SVM",
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": [1, 10, 100], "svc__gamma": ["scale", 0.01, 0.25]},
    ),
}


def compare(
    X: ArrayLike,
    y: ArrayLike,
    methods: Iterable[str] | None = None,
    *,
    extra: Mapping[str, BaseEstimator] | None = None,
    plot: bool = True,
    **options: Any,
) -> evaluation.Comparison:
    """Run the comparison of the book's Table 1 on your own data: a table and a plot.

    Each method is tuned and fitted on the training part of 20 random 70/30 splits and scored on
    the rest. That is about a thousand fits, so on large data start with fewer `methods` or a
    smaller ``n_splits``.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Numbers in any units, with NaN for missing values.
    y : array-like of shape (n,)
        Class labels.
    methods : list of str, optional
        By default all of: euclidean, nca, lmnn, gmml, gnsml, anml, mmlmnn, scml, localscml, cmml,
        lift, mmllmf, fusednca_3nn, fusednca, forest and svm. Letter case does not matter.
    extra : dict, optional
        Classifiers of your own, by name, to run beside these.
    plot : bool, default=True
        Draw `mmlbook.plotting.plot_comparison` on a new figure.
    **options
        ``n_splits``, ``cv``, ``scoring``, ``random_state``, ``path`` (to resume), ``n_jobs`` and
        ``verbose`` of `mmlbook.evaluation.compare`, and its ``grids`` for the `extra` classifiers.

    Returns
    -------
    mmlbook.evaluation.Comparison
        Print it for the table.

    Examples
    --------
    >>> from mmlbook.datasets import load_benchmark
    >>> X, y = load_benchmark("wine")
    >>> compare(X, y, ["euclidean", "forest"], n_splits=2, plot=False).scores.shape
    (2, 2)
    """
    names = _METHODS if methods is None else [methods] if isinstance(methods, str) else methods
    chosen = []
    for name in names:
        if str(name).lower() not in _METHODS:
            raise ValueError(
                f"There is no method called {name!r}. Choose from {', '.join(_METHODS)}, or pass "
                "your own classifier in `extra`."
            )
        chosen.append(_METHODS[name.lower()])
    estimators = {method.label: method.estimator for method in chosen}
    if taken := estimators.keys() & (extra or {}):
        raise ValueError(f"The names {sorted(taken)} in `extra` belong to standard methods.")
    grids = {method.label: method.grid for method in chosen} | dict(
        options.pop("grids", None) or {}
    )
    result = evaluation.compare(estimators | dict(extra or {}), X, y, grids=grids, **options)
    if plot:
        from mmlbook.plotting import plot_comparison

        plot_comparison(result)
    return result
