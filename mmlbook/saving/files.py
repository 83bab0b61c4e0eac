"""Models as ``.npz`` files: arrays, plus one JSON text that says how they fit together.

The JSON holds the class, its arguments, its public attributes, and the parts that
its `_saved` names. No private name is in the file. `format1` to `format3` migrate earlier formats.
"""

import json
import os
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._version import __version__
from ..core.files import replacing
from ..kernels.types import Array
from . import format1
from .values import decode, encode, migrate_forecaster, models

FORMAT_VERSION = 4


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to `path`, as one ``.npz`` file with no pickle inside.

    The file appears whole or not at all, and one that it replaces passes on its permissions.
    It holds the training rows, scaled or embedded, since prediction needs them: share it as you
    would share the data, or save ``model.without_gallery()``.
    """
    kind = type(model)
    if kind not in models().values():
        raise TypeError(f"save takes a learner of mmlbook; pickle a {kind.__name__}.")
    check_is_fitted(model)
    if hasattr(model, "without_rare_categories"):
        model = model.without_rare_categories()
    found: dict[int, Array] = {}
    text = json.dumps(encode(model, found))
    arrays: dict[str, Any] = {f"array{i}": array for i, array in enumerate(found.values())}
    decode(json.loads(text), arrays, FORMAT_VERSION)  # What would not open is not written.
    with replacing(path) as file:
        np.savez(file, format_version=FORMAT_VERSION, release=__version__, model=text, **arrays)


def _read(archive: Any, version: int) -> Any:
    if damaged := archive.zip.testzip():
        raise ValueError(f"the checksum of {damaged} is wrong")
    content = decode(json.loads(str(archive["model"])), dict(archive), version)
    if version == 1:
        name, arguments, state = content
        content = models()[name](**arguments)
        attributes, retired = format1.migrate(type(content), arguments | state)
        vars(content).update(attributes)
        migrate_forecaster(content, retired, version)
    check_is_fitted(content)
    return content


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`, in this release or an earlier one."""
    models()  # Importing them all makes their parts known.
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                version = int(archive["format_version"])
                if version <= FORMAT_VERSION:
                    return _read(archive, version)
        except ImportError:  # Labels that need pandas.
            raise
        except Exception as error:  # Damage can surface as any error of zipfile, zlib or NumPy.
            raise ValueError(
                f"{path} is cut short, corrupt, or not a model that this release of mmlbook "
                f"knows ({type(error).__name__}: {error})."
            ) from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads up to version "
        f"{FORMAT_VERSION}. Upgrade mmlbook."
    )
