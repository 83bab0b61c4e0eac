"""Models as ``.npz`` files: arrays, plus one JSON text that says how they fit together.

The JSON names the class, its arguments and its fitted attributes. So the names of fitted
attributes, private ones too, are part of the format: changing one needs a new format version
and a migration in `load`.
"""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..kernels.blocks import threads
from .base import MetricLearner
from .types import Array

FORMAT_VERSION = 1

_RECORDS: dict[str, type] = {}


def record(cls: Any) -> Any:
    """Let instances of a class be saved, as their attributes."""
    _RECORDS[cls.__name__] = cls
    return cls


def _learners(base: type = MetricLearner) -> Iterator[type]:
    subclasses: list[type] = base.__subclasses__()
    for cls in subclasses:
        if cls.__module__.startswith("mmlbook."):
            yield cls
            yield from _learners(cls)


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Return `value` as JSON data, moving its arrays into `arrays`."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": _encode(value.tolist(), arrays)}
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": _encode([list(item) for item in value.items()], arrays)}
    if isinstance(value, np.random.RandomState):
        return {"random": _encode(value.get_state(), arrays)}
    if type(value) in _RECORDS.values():
        return {"record": [type(value).__name__, _encode(vars(value), arrays)]}
    raise TypeError(f"A {type(value).__name__} cannot be saved without pickle.")


def _decode(data: Any, arrays: Any) -> Any:
    if isinstance(data, list):
        return [_decode(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    content = _decode(content, arrays)
    if kind == "array":
        return arrays[content]
    if kind == "objects":
        return np.array(content, dtype=object)
    if kind == "random":
        generator = np.random.RandomState()
        generator.set_state(content)
        return generator
    if kind == "record":
        instance: Any = object.__new__(_RECORDS[content[0]])
        vars(instance).update(content[1])
        return instance
    return {"tuple": tuple, "dict": dict}[kind](content)


def save(model: MetricLearner, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to `path`, as one ``.npz`` file with no pickle inside.

    The file appears whole or not at all. It holds the training rows, scaled or embedded, since
    prediction needs them: share it as you would share the data.
    """
    if type(model) not in _learners():
        raise TypeError(f"save takes a learner of mmlbook; pickle a {type(model).__name__}.")
    check_is_fitted(model)
    names = [*model._learned, "_learned", "_sklearn_output_config"]
    state = {name: vars(model)[name] for name in names if name in vars(model)}
    arrays: dict[str, Any] = {}
    text = json.dumps(_encode([type(model).__name__, model.get_params(deep=False), state], arrays))
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            np.savez_compressed(file, format_version=FORMAT_VERSION, model=text, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`, in this release or an earlier one."""
    damage = KeyError, TypeError, ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                version = int(arrays["format_version"])
                if version <= FORMAT_VERSION:
                    name, arguments, state = _decode(json.loads(str(arrays["model"])), arrays)
                    model = {cls.__name__: cls for cls in _learners()}[name](**arguments)
        except damage as error:
            raise ValueError(
                f"{path} is cut short, corrupt, or not a model that this release of mmlbook "
                f"knows ({error})."
            ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade mmlbook."
        )
    vars(model).update(state)
    with threads(model.n_jobs):
        model._build_index()
    return model
