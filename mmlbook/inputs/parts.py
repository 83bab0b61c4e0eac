"""The parts that a fitted model holds. Each is plain data, and its fields are what is saved."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

#: Every kind of part, by its name in a saved file.
PARTS: dict[str, type] = {}


def contents(instance: Any) -> dict[str, Any]:
    """Return the fields of a part, without what it has `cached`."""
    return {item.name: getattr(instance, item.name) for item in fields(instance)}


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def part(name: str) -> Callable[[type[T]], type[T]]:
    """Make a class a dataclass that can be saved.

    `name` and the names of the fields belong to the file format. A field can be added, with a
    default; any other change needs a new format and a migration.
    """

    def register(cls: Any) -> Any:
        cls.__getstate__ = contents
        PARTS[name] = dataclass(cls, eq=False, repr=False)  # type: ignore[call-overload]
        return cls

    return register


def cached(instance: Any, key: Hashable, build: Callable[[], T]) -> T:
    """Return ``build()``, computed once for this part. It takes no lock that a fork could copy."""
    cache = vars(instance).setdefault("_cache", {})
    if key not in cache:
        cache[key] = build()
    return cache[key]
