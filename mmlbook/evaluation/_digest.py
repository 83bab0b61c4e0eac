"""A digest of an estimator that stays the same from run to run, even if it holds a lambda."""

import sys
from contextlib import suppress
from functools import reduce
from types import CodeType, FunctionType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher


def digest(value: Any) -> str:
    """Return ``joblib.hash(value)``, but know code that no module holds by what it does.

    That is the code of lambdas, and of functions and classes defined in a function, a script or
    a notebook. Its name would not tell that it had been edited.
    """
    return _CodeHasher().hash(value)


def _importable(definition: FunctionType | type) -> bool:
    if definition.__module__ == "__main__":
        return False
    path = definition.__qualname__.split(".")
    module = sys.modules.get(definition.__module__)
    found = reduce(lambda parent, name: getattr(parent, name, None), path, module)
    return found is definition or definition.__module__ == "builtins"


def _global_names(code: CodeType) -> set[str]:
    inner = (_global_names(const) for const in code.co_consts if isinstance(const, CodeType))
    return set(code.co_names).union(*inner)


def _inputs(function: FunctionType) -> dict[str, Any]:
    """Return the variables that a function takes from the scopes around it."""
    names = _global_names(function.__code__) & function.__globals__.keys()
    inputs = {name: function.__globals__[name] for name in names}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # It has no value yet.
            inputs[name] = cell.cell_contents
    return inputs


def _parts(definition: FunctionType | type) -> dict[str, Any]:
    """Return all that decides what a function or a class does."""
    if isinstance(definition, FunctionType):
        own = definition.__code__, definition.__defaults__, definition.__kwdefaults__
        return _inputs(definition) | {"": own}
    members = {
        name: getattr(member, "fget", getattr(member, "__func__", member))
        for name, member in vars(definition).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return members | {"": definition.__bases__}


class _CodeHasher(NumpyHasher):
    def __init__(self, enclosing: tuple[Any, ...] = ()) -> None:
        super().__init__()
        self._enclosing = enclosing  # The definitions being hashed, which may refer to themselves.

    def save(self, obj: Any) -> None:
        try:
            super().save(self._stand_in(obj))
        except TypeError:  # A lock, an open file or the like, which has no value to compare.
            super().save(type(obj).__qualname__)

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, frozenset) and self._enclosing:  # Its order changes between runs.
            return sorted(map(digest, value))
        if isinstance(value, CodeType):
            constants = [_CodeHasher(self._enclosing).hash(const) for const in value.co_consts]
            return digest((value.co_code, value.co_names, constants))
        if not isinstance(value, FunctionType | type) or _importable(value):
            return value
        if any(value is definition for definition in self._enclosing):
            return value.__qualname__
        inside = (*self._enclosing, value)
        return digest({name: _CodeHasher(inside).hash(v) for name, v in _parts(value).items()})
