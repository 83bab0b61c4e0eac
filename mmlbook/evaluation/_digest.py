"""A digest of an estimator that notices an edit to a lambda, or to code in a script or notebook."""

import inspect
import io
import pickle
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib


def digest(value: Any, enclosing: tuple[Any, ...] = ()) -> str:
    """Return a hash that is the same in every run.

    ``joblib.hash`` alone refuses a lambda, and knows other code by name only, so that `compare`
    would show a function's old scores after an edit. `enclosing` are the definitions being hashed.
    """
    stream = io.BytesIO()

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> Any:
            return _stand_in(part, enclosing)

    with suppress(TypeError):  # A lock or an open file has no value to compare.
        Pickler(stream).dump(value)
    return joblib.hash(stream.getvalue())


def global_names(code: CodeType) -> set[str]:
    """Return the names that a function's code, and that of the functions inside it, looks up."""
    inner = (global_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)


def _stand_in(part: Any, enclosing: tuple[Any, ...]) -> Any:
    """Return what to pickle in place of `part`, or None if it pickles well."""
    if isinstance(part, ModuleType):
        return part.__name__
    if isinstance(part, set | frozenset):
        return sorted(map(digest, part))
    if isinstance(part, CodeType):
        return part.co_code, part.co_names, part.co_consts
    if not isinstance(part, FunctionType | type):
        return None
    importable = part.__module__ != "__main__" and "<" not in part.__qualname__
    if importable or part in enclosing:
        return part.__module__, part.__qualname__
    if isinstance(part, type):
        members = [v for name, v in vars(part).items() if callable(v) or not name.startswith("__")]
        inputs = [*part.__bases__, *(getattr(v, "fget", inspect.unwrap(v)) for v in members)]
    else:
        looked_up = map(part.__globals__.get, sorted(global_names(part.__code__)))
        captured = inspect.getclosurevars(part).nonlocals.values()
        inputs = [part.__code__, part.__defaults__, part.__kwdefaults__, *looked_up, *captured]
    return [digest(item, (*enclosing, part)) for item in inputs]
