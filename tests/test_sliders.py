"""A slider holds the pictures that were drawn. tests/test_site.py moves the book's own."""

import base64
import html
import io
import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

from mmlbook.plotting.sliders import slider


def draw(grey):
    plt.figure(figsize=(1, 1), facecolor=str(grey))


def frames(shown):
    return json.loads(html.unescape(re.search(r"data-frames='([^']*)'", shown._repr_html_())[1]))


def test_each_position_has_its_own_picture_and_label():
    own = plt.figure()
    shown = slider(draw, np.array([0.0, 0.4, 1.0]), "grey {:.1f}", start=-1)
    labels, pictures = zip(*frames(shown))
    images = [Image.open(io.BytesIO(base64.b64decode(p.partition(",")[2]))) for p in pictures]
    assert labels == ("grey 0.0", "grey 0.4", "grey 1.0")
    assert [image.convert("L").getpixel((5, 5)) for image in images] == [0, 102, 255]
    assert f'src="{pictures[2]}"' in shown._repr_html_()
    assert plt.get_fignums() == [own.number]


def test_a_label_stays_text():
    label = """<b>"it's" &amp; {x}</b>"""
    shown = slider(draw, [0.5], lambda value: label)
    assert frames(shown)[0][0] == label and "<b>" not in shown._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "start", "message"),
    [
        ((draw, []), 0, "1 to 200 values"),
        ((draw, range(201)), 0, "1 to 200 values"),
        ((draw, [0.5]), 1, "start=1"),
        ((lambda value: None, [1]), 0, "0 new figures"),
        ((lambda value: (draw(0), draw(1)), [1]), 0, "2 new figures"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_figure_open(arguments, start, message):
    with pytest.raises(ValueError, match=message):
        slider(*arguments, start=start)
    assert plt.get_fignums() == []
