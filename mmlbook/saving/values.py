"""Values as JSON data beside a set of arrays, and back again, with no pickle."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import fields
from decimal import Decimal
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from scipy import sparse

from ..inputs.parts import PARTS, contents
from ..kernels.types import Array
from . import format2, format3


def _pandas(name: str) -> Callable[..., Any]:
    return lambda *parts: getattr(import_module("pandas"), name)(*parts)


def _generator(state: Any) -> np.random.RandomState:
    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    name = state["bit_generator"] if isinstance(state, dict) else state[0]
    generator = np.random.RandomState(kinds[name]())
    generator.set_state(state)
    return generator


def _date_time(text: str, zone: str | None) -> datetime.datetime:
    moment = datetime.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(ZoneInfo(zone))


def _timestamp(moment: np.datetime64, zone: Any) -> Any:
    """`moment` is in UTC. `zone` is a name, an offset, or None for a time without a zone."""
    if isinstance(zone, datetime.timedelta):
        zone = datetime.timezone(zone)
    return _pandas("Timestamp")(moment).tz_localize("UTC").tz_convert(zone)


def _zone(moment: Any) -> str | None:
    return getattr(moment.tzinfo, "key", None)


def _as_text(value: Any) -> list[str]:
    return [str(value)]


_BYTES = lambda v: [v.hex()], bytes.fromhex
_NUMPY_TIME = lambda v: [np.array(v)], lambda array: array[()]
#: Other values that occur as labels or arguments. By type: its contents, and how to rebuild it.
_VALUES: dict[str, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "RandomState": (lambda v: [v.get_state(legacy=False)], _generator),
    "bytes": _BYTES,
    "bytes_": _BYTES,
    "Decimal": (_as_text, Decimal),
    "date": (_as_text, datetime.date.fromisoformat),
    "time": (_as_text, datetime.time.fromisoformat),
    "datetime": (lambda v: [v.isoformat(), _zone(v)], _date_time),
    "timedelta": (lambda v: [v.days, v.seconds, v.microseconds], datetime.timedelta),
    "datetime64": _NUMPY_TIME,
    "timedelta64": _NUMPY_TIME,
    "Timestamp": (lambda v: [v.to_datetime64(), _zone(v) or v.utcoffset()], _timestamp),
    "Timedelta": (lambda v: [v.to_timedelta64()], _pandas("Timedelta")),
    "Interval": (lambda v: [v.left, v.right, v.closed], _pandas("Interval")),
    "Period": (lambda v: [v.start_time, v.freqstr], _pandas("Period")),
    "csr_array": (lambda v: [(v.data, v.indices, v.indptr), v.shape], sparse.csr_array),
}


def models() -> dict[str, Any]:
    """Return the classes that can be saved, by name: those exported that have `_saved`."""
    package = import_module("mmlbook")
    exported = {name: getattr(package, name) for name in package.__all__ if name[0].isupper()}
    return {name: cls for name, cls in exported.items() if hasattr(cls, "_saved")}


def _describe(model: Any) -> dict[str, Any]:
    held = vars(model)
    return {
        "class": type(model).__name__,
        "arguments": model.get_params(deep=False),
        "attributes": {name: value for name, value in held.items() if name.endswith("_")},
        "parts": {name: held[own] for name, own in model._saved.items() if own in held},
        "output": held.get("_sklearn_output_config"),  # `set_output` has no public getter.
    }


def migrate_forecaster(model: Any, retired: dict[str, Any], version: int) -> None:
    """Bring a forecaster of an earlier format up to date. Other models need nothing."""
    if "cases" in model._saved:
        if version < 3:
            format2.migrate(model, retired)
        if version < 4:
            format3.migrate(model)


def _rebuild(description: dict[str, Any], version: int) -> Any:
    model = models()[description["class"]](**description["arguments"])
    held, parts = vars(model), description["parts"]
    held |= description["attributes"]
    held |= {own: parts.pop(name) for name, own in model._saved.items() if name in parts}
    migrate_forecaster(model, parts, version)
    if output := description["output"]:
        model._sklearn_output_config = output
    return model


def encode(value: Any, arrays: dict[int, Array]) -> Any:
    """Return `value` as JSON data. Its arrays go into `arrays`, once each, under their ids."""
    kind = type(value)
    if kind.__name__ in _VALUES:
        take_apart, _ = _VALUES[kind.__name__]
        return {"value": [kind.__name__, *encode(take_apart(value), arrays)]}
    if isinstance(value, np.generic):
        value = float(value) if isinstance(value, np.floating) else value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"objects": encode([value.shape, *value.flat], arrays)}
        key = id(value)
        arrays[key] = value
        return {"array": f"array{list(arrays).index(key)}"}
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": encode([list(item) for item in value.items()], arrays)}
    for name, cls in PARTS.items():
        if kind is cls:
            held = {field.lstrip("_"): item for field, item in contents(value).items()}
            return {"part": [name, encode(held, arrays)]}
    if kind in models().values():
        return {"model": encode(_describe(value), arrays)}
    if hasattr(value, "__array__"):  # A data frame as `init`, for example.
        return encode(np.asarray(value), arrays)
    if callable(value):  # Only `fit` calls it, and will refuse this text in its place.
        return f"<the function {getattr(value, '__name__', kind.__name__)}, which was not saved>"
    raise TypeError(f"A {kind.__name__} cannot be saved without pickle.")


def decode(data: Any, arrays: Mapping[str, Array], version: int) -> Any:
    """Undo `encode`, or its counterpart in format 1."""
    if isinstance(data, list):
        return [decode(item, arrays, version) for item in data]
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    content = decode(content, arrays, version)
    if kind == "array":
        return arrays[content]
    if kind == "objects":
        shape, *items = [-1, *content] if version == 1 else content
        return np.fromiter(items, object).reshape(shape)
    if kind == "model":
        return _rebuild(content, version)
    return _BUILDERS[kind](content)


def _build_value(content: list[Any]) -> Any:
    name, *items = content
    _, build = _VALUES[name]
    return build(*items)


def _build_part(content: list[Any]) -> Any:
    name, held = content
    if name in format2.RETIRED:
        return SimpleNamespace(**held)
    cls = PARTS[name]
    own = {field.name.lstrip("_"): field.name for field in fields(cls)}
    return cls(**{own[field]: item for field, item in held.items()})


def _build_record(content: list[Any]) -> Any:
    _, held = content  # Format 1 had one kind of record.
    return PARTS["path"](**held)


#: How to build each kind of value that needs nothing but its decoded content.
_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "dict": dict,
    "random": _generator,
    "value": _build_value,
    "part": _build_part,
    "record": _build_record,
}
