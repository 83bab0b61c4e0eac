"""Pooled feature maps of a pretrained network."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from functools import cache as remember
from pathlib import Path
from typing import Any

import numpy as np

from mmlbook.features._describe import Cache, describe, read_sides
from mmlbook.inputs.parameters import one_of


def network(
    images: Iterable[Any],
    *,
    model: str | os.PathLike[str] = "facebook/dinov2-small",
    layers: Sequence[int] = (2, 4, 8, 12),
    shape: tuple[int, int] = (224, 224),
    grid: tuple[int, int] = (1, 1),
    dtype: str = "float32",
    cache: Cache = False,
    verbose: bool = False,
) -> np.ndarray:
    """Describe images by the feature maps of a pretrained network, averaged over a grid.

    Each of `layers` gives a vector at every position of the image. The vectors are scaled to
    unit length and averaged within each cell of `grid`. Early layers hold colour and texture,
    and late ones shape and meaning. The default is DINOv2 (Oquab et al., 2023), which was
    trained without labels, so it has not been taught to tell people apart. Follow it with
    `NetworkNormalizer`.

    This needs PyTorch and transformers: ``pip install '.[network]'`` in a clone.

    Parameters
    ----------
    images : sequence of uint8 arrays or Pillow images
        Grey, RGB or RGBA, of any sizes. Alpha is ignored.
    model : str or path, default="facebook/dinov2-small"
        A name on huggingface.co, or a folder. Any model that transformers has a backbone for
        will do, such as DINOv2 or ResNet. The default is a download of 88 MB, made once.
    layers : sequence of int, default=(2, 4, 8, 12)
        Rising, and counted from 1. The default model has 12, and a ResNet has 4.
    shape : (height, width), default=(224, 224)
        Images are resized to this. DINOv2 reads patches of 14 pixels, so give it multiples of 14.
        Nothing is cropped, unlike in DINOv2's own processor; its scaling of the pixels is used.
    grid : (rows, columns), default=(1, 1)
        Several cells keep the layout of aligned images: strips for people, blocks for faces.
    dtype : {"float32", "bfloat16"}, default="float32"
        The network's arithmetic. "bfloat16" keeps about two digits of each feature. It is about
        twice as fast on a processor with instructions for it, and slower on any other.
    cache : bool or path, default=False
        As for `gog`. If every row is in the cache, the model is not opened. A model on
        huggingface.co is known by its name alone, so clear the cache if its owner changes it.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    ndarray of shape (n_images, n_features), float32
        Ordered by layer, then cell, then channel. The default model has 384 channels.

    Notes
    -----
    The network runs on the CPU, on as many threads as PyTorch is set to use.

    Examples
    --------
    >>> from mmlbook.datasets import load_orl
    >>> from mmlbook.features import network
    >>> network(load_orl().images[:2], shape=(56, 42), grid=(2, 1)).shape  # doctest: +SKIP
    (2, 3072)
    """
    shape, grid = read_sides(shape, "shape"), read_sides(grid, "grid")
    depths = _read_layers(layers)
    one_of("float32", "bfloat16").check("dtype", dtype)
    source = os.path.expanduser(model)

    opened = remember(lambda: _open(source, depths, shape, dtype))
    settings = repr((_identity(source), depths, shape, grid, dtype))
    key = hashlib.sha256(settings.encode()).hexdigest()[:16]
    return describe(
        lambda batch: _pooled(*opened(), batch, grid),
        images,
        name=f"network-2-{key}",
        mode="RGB",
        shape=shape,
        cache=cache,
        verbose=verbose,
    )


def _read_layers(layers: Any) -> list[int]:
    depths = np.atleast_1d(layers)
    integers = depths.ndim == 1 and depths.dtype.kind in "iu"
    if not integers or (np.diff(depths, prepend=0) < 1).any():
        raise ValueError(f"layers must be rising integers from 1 up, not {layers!r}.")
    return depths.tolist()


def _identity(source: str) -> object:
    """Tell models apart for the cache. A folder's files may be overwritten by further training."""
    if not os.path.isdir(source):
        return source
    files = sorted(path for path in Path(source).resolve().iterdir() if path.is_file())
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def _open(source: str, layers: list[int], shape: tuple[int, int], dtype: str) -> tuple[Any, Any]:
    """Return the network, and the processor that scales pixels as they were in its training."""
    try:
        import torch
        from transformers import MODEL_FOR_BACKBONE_MAPPING, AutoConfig, AutoImageProcessor
    except ImportError as error:
        raise ImportError(
            "network needs the extra mmlbook[network]: pip install torch transformers."
        ) from error
    config = AutoConfig.from_pretrained(source)
    kind = MODEL_FOR_BACKBONE_MAPPING.get(type(config), None)
    if not kind or not hasattr(config, "stage_names"):
        raise ValueError(f"model {source} has no backbone in transformers. Try DINOv2 or a ResNet.")
    patch = getattr(config, "patch_size", None)
    if isinstance(patch, int):
        read_sides(shape, f"shape, for {source},", patch)
    stages = [name for name in config.stage_names if name != "stem"]  # It only embeds the pixels.
    deepest, n_layers = layers[-1], len(stages)
    if deepest > n_layers:
        raise ValueError(f"layers goes up to {deepest}, but {source} has {n_layers} layers.")
    # AutoBackbone would do this too, but it needs the network and opens no folder.
    wanted = [stages[i - 1] for i in layers]
    backbone = kind.from_pretrained(source, out_features=wanted, dtype=getattr(torch, dtype))
    as_sized = {"do_resize": False, "do_center_crop": False, "do_pad": False}
    return backbone, AutoImageProcessor.from_pretrained(source, **as_sized)


def _pooled(backbone: Any, scale: Any, batch: list[np.ndarray], grid: tuple[int, int]) -> Any:
    import torch
    from torch.nn.functional import adaptive_avg_pool2d, normalize

    pixels = scale(batch, return_tensors="pt", input_data_format="channels_last").pixel_values
    with torch.inference_mode():
        try:
            maps = backbone(pixels.to(backbone.dtype)).feature_maps
            cells = [adaptive_avg_pool2d(normalize(each.float(), dim=1), grid) for each in maps]
            return torch.cat([each.permute(0, 2, 3, 1).flatten(1) for each in cells], 1).numpy()
        except (RuntimeError, ValueError) as error:
            raise ValueError(
                f"{type(backbone).__name__} gives no feature maps at shape={batch[0].shape[:2]} "
                f"({error}). Some models take only the size that they were trained on."
            ) from error
