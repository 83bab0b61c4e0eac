"""Methods and properties that only some subclasses have."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import getattr_static
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class _Optional:
    name: str
    member: Any
    test: Callable[[Any], bool]

    def __get__(self, instance: Any, owner: type) -> Any:
        if not self.test(owner):
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}")
        return self.member.__get__(instance, owner)


def only_if(test: Callable[[Any], bool], *names: str) -> Callable[[type[T]], type[T]]:
    """Decorate a class so that its members `names` exist only in subclasses that pass `test`.

    scikit-learn's `available_if` would not do: `set_output`'s wrapper of `transform` undoes it,
    it takes no properties, and it leaves `hasattr` true of the class.
    """

    def decorate(cls: type[T]) -> type[T]:
        for name in names:
            setattr(cls, name, _Optional(name, getattr_static(cls, name), test))
        return cls

    return decorate
