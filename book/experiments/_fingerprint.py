"""Running a stored experiment, and telling whether it was made by today's learners."""

import inspect
import json
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from mmlbook import OutlierWarning
from mmlbook.evaluation import run_experiment


def _is_ours(module_name):
    """Kernels are left out: their constants set block sizes, and tests hold them to NumPy."""
    package, _, rest = module_name.partition(".")
    return package == "mmlbook" and not rest.startswith("kernels")


def _is_number(value):
    if isinstance(value, tuple | list):
        return bool(value) and all(map(_is_number, value))
    return isinstance(value, int | float | np.number) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "if"
    )


def _names(code):
    inner = (_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)


def _used_by(definition):
    """Return the (name, value) pairs that a class holds, or that a function refers to."""
    if isinstance(definition, type):
        members = list(vars(definition).items())
        return members + [("", base) for base in definition.__bases__]
    names, scope = _names(definition.__code__), definition.__globals__
    modules = [scope[name] for name in names if isinstance(scope.get(name), ModuleType)]
    scopes = [scope, *(vars(module) for module in modules if _is_ours(module.__name__))]
    return [(name, scope[name]) for scope in scopes for name in names & scope.keys()]


def constants(*definitions):
    """Return the named numbers that the package's code can reach from these classes."""
    found, seen, waiting = set(), set(), list(definitions)
    while waiting:
        definition = waiting.pop()
        if definition in seen or not _is_ours(definition.__module__):
            continue
        seen.add(definition)
        for name, value in _used_by(definition):
            for wrapped in ("fget", "func", "__func__"):  # Properties and class methods.
                value = getattr(value, wrapped, value)
            if isinstance(value, type | FunctionType):
                waiting.append(value if isinstance(value, type) else inspect.unwrap(value))
            elif name.isupper() and _is_number(value):
                # Six digits, since a computed constant may round otherwise on another processor.
                found.add(f"{name} = {' '.join(f'{number:g}' for number in np.ravel(value))}")
    return sorted(found)


def fingerprint(*parts):
    """Return a digest of estimators, with every argument and constant, and of any other settings.

    A number written inside a function is not seen. The chapters catch that by running a slice.
    """
    described = []
    for part in parts:
        if isinstance(part, BaseEstimator):
            arguments = part.get_params()
            inner = [value for value in arguments.values() if isinstance(value, BaseEstimator)]
            part = sorted(arguments.items()), constants(*map(type, [part, *inner]))
        described.append(part)
    return joblib.hash(repr(described))[:12]


def _keep_what_agrees(trial, tasks, path, settings):
    """Run each data set's first task again. Drop its rows if that differs, and stamp the rest."""
    rows = pd.read_csv(path, dtype=str, keep_default_na=False)
    stale = rows.settings != json.dumps(settings)
    first = {task["dataset"]: task for task in reversed(tasks)}
    for dataset in rows.dataset[stale].unique():
        new = pd.DataFrame(run_experiment(trial, [first[dataset]], None)).select_dtypes("number")
        old = rows[(rows.dataset == dataset) & (rows.seed == str(first[dataset]["seed"]))]
        old = old.reindex(columns=new.columns).replace("", np.nan).astype(float)
        if old.shape != new.shape or not np.allclose(old, new, equal_nan=True):
            rows = rows[rows.dataset != dataset]
    rows.assign(settings=json.dumps(settings)).to_csv(path, index=False)


@contextmanager
def quietly():
    """Hide the warnings that some of the benchmark sets are known to raise."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", OutlierWarning)
        yield


def run_stored(trial, tasks, path, setup):
    """Run or resume an experiment over data sets and seeds, whose fingerprint is `setup`.

    A file with another fingerprint is refused. After a change that should move few results or
    none, the option ``--verify`` runs again only the data sets whose first split has changed.
    It misses a change to other splits alone; to be sure, delete the file.
    """
    settings = {"setup": setup}
    if "--verify" in sys.argv and Path(path).exists():
        _keep_what_agrees(trial, tasks, path, settings)
    run_experiment(trial, tasks, path, settings=settings, n_jobs=-1, verbose=True)
