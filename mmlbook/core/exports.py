"""A subpackage's public names, which are written once: as its imports."""

from inspect import ismodule
from typing import Any


def export(namespace: dict[str, Any]) -> None:
    """Set ``__all__`` to what is imported there, less modules and private names.

    Type checkers cannot follow this. They take ``import name as name`` to be public.
    """
    public = (name for name in namespace if not name.startswith("_"))
    namespace["__all__"] = sorted(name for name in public if not ismodule(namespace[name]))
