"""A figure that follows a slider, in a notebook and on a web page with no kernel behind it."""

import base64
import html
import io
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
from PIL import Image

MAX_FRAMES = 200

# A notebook that is not yet trusted drops the handlers, and so keeps the hint.
_TEMPLATE = """<div class="mmlbook-slider" data-frames='{frames}'>
<img src="{picture}" alt="{label}" style="max-width: 100%"
 onload="this.parentElement.querySelector('em')?.remove()"><br>
<label><input type="range" min="0" max="{last}" value="{start}" autocomplete="off"
 data-lm-suppress-shortcuts="true"
 style="width: 20em; max-width: 100%; height: 2em; margin-right: 1em; vertical-align: middle"
 oninput="const box = this.closest('div');
 const [label, picture] = JSON.parse(box.dataset.frames)[this.value];
 box.querySelector('img').src = picture;
 this.nextElementSibling.textContent = this.ariaValueText = label"><span>{label}</span></label>
<em>Run this cell to move the slider.</em>
</div>"""


@dataclass(repr=False)
class _Slider:
    #: The label and the picture of each position.
    frames: list[tuple[str, str]]
    start: int

    def __repr__(self) -> str:
        (first, _), (last, _) = self.frames[0], self.frames[-1]
        return f"<slider from {first} to {last}>"

    def _repr_html_(self) -> str:
        frames = json.dumps(self.frames)
        frames = html.escape(frames, quote=False).replace("'", "&#39;")
        label, picture = self.frames[self.start]
        last = len(self.frames) - 1
        return _TEMPLATE.format(
            frames=frames, picture=picture, label=html.escape(label), last=last, start=self.start
        )


def slider(
    draw: Callable[[Any], object],
    values: Iterable[Any],
    label: str | Callable[[Any], str] = "{}",
    *,
    start: int = 0,
) -> object:
    """Draw a figure for each value, and show them under one slider.

    Every picture is drawn by this call and kept in the cell's output, so the slider also works
    in a notebook exported to HTML, offline.

    Parameters
    ----------
    draw : callable
        ``draw(value)`` makes one new pyplot figure, and does not call ``plt.show``.
    values : iterable
        The slider's positions, from left to right: at most 200.
    label : str or callable
        The text beside the slider: a format such as ``"width {:.2f}"``, or ``label(value)``.
    start : int
        The index in ``values`` of the position that is shown first.

    Returns
    -------
    object
        A notebook displays it when it ends a cell.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from mmlbook.plotting.sliders import slider
    >>> def draw(power):
    ...     plt.figure().gca().plot([x**power for x in range(5)])
    >>> slider(draw, [1, 2, 3], "power {}")
    <slider from power 1 to power 3>
    """
    values = list(values)
    n = len(values)
    if not 0 < n <= MAX_FRAMES:
        raise ValueError(f"A slider takes 1 to {MAX_FRAMES} values, not {n}.")
    if not -n <= start < n:
        raise ValueError(f"start={start} is not an index into the {n} values.")
    describe = label.format if isinstance(label, str) else label
    return _Slider([(describe(value), _picture(draw, value)) for value in values], start % n)


def _picture(draw: Callable[[Any], object], value: Any) -> str:
    """Return what ``draw(value)`` draws as a data address, and leave no new figure open."""
    before = set(plt.get_fignums())
    try:
        draw(value)
        new = set(plt.get_fignums()) - before
        if len(new) != 1:
            raise ValueError(
                f"draw({value!r}) left {len(new)} new figures open. "
                "It must make one, and not call plt.show()."
            )
        drawn = io.BytesIO()
        plt.figure(new.pop()).savefig(drawn, format="png", pil_kwargs={"compress_level": 0})
    finally:
        for number in set(plt.get_fignums()) - before:
            plt.close(number)
    # A plot has few colours, and a palette makes its file several times smaller.
    image = Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    packed = io.BytesIO()
    image.save(packed, format="webp", lossless=True, method=2)
    return f"data:image/webp;base64,{base64.b64encode(packed.getvalue()).decode()}"
