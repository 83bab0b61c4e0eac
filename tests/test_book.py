"""What every committed page must hold. nbval checks that the outputs are current."""

import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import yaml

ROOT = Path(__file__).parents[1]
BOOK = ROOT / "book"
every_chapter = pytest.mark.parametrize("path", sorted(BOOK.glob("*.ipynb")), ids=lambda p: p.stem)


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def test_the_contents_list_every_page_once():
    toc = yaml.safe_load((ROOT / "_toc.yml").read_text())
    listed = [toc["root"], *(page["file"] for part in toc["parts"] for page in part["chapters"])]
    pages = [f"book/{path.stem}" for path in BOOK.iterdir() if path.suffix in (".md", ".ipynb")]
    assert sorted(listed) == sorted(pages)


@every_chapter
def test_every_cell_was_run_in_order_without_complaint(path):
    # nbval passes a notebook whose outputs were cleared, having compared nothing.
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error" and output.get("name") != "stderr", output


@every_chapter
def test_every_figure_has_a_caption_and_alternative_text(path):
    for cell in code_cells(path):
        if any("image/png" in output.get("data", ()) for output in cell.outputs):
            options = cell.metadata.get("mystnb", {})
            assert options.get("figure", {}).get("caption"), cell.source
            assert options.get("image", {}).get("alt"), cell.source
            assert len(cell.outputs) == 1, cell.source


@every_chapter
def test_a_chapter_stays_small(path):
    assert path.stat().st_size < 800_000


def test_refreshing_is_repeatable_and_a_failure_changes_nothing(tmp_path):
    good, bad = tmp_path / "good.ipynb", tmp_path / "bad.ipynb"
    for path, source in ((good, "print(6 * 7)"), (bad, "1 / 0")):
        cells = [nbformat.v4.new_code_cell(source) for _ in range(2)]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    twin = tmp_path / "twin.ipynb"  # The same cells under other random ids.
    cells = [nbformat.v4.new_code_cell("print(6 * 7)") for _ in range(2)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), twin)
    before = bad.read_bytes()

    command = [sys.executable, BOOK / "_tools" / "refresh.py", bad, good, twin]
    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 1 and "ZeroDivisionError" in result.stderr
    assert bad.read_bytes() == before
    assert good.read_bytes() == twin.read_bytes()
    assert [cell.outputs[0].text for cell in code_cells(good)] == ["42\n", "42\n"]


def test_isolation_lets_only_loopback_through(monkeypatch):
    asked = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, port: asked.append(host))
    monkeypatch.setattr(os, "environ", {})
    runpy.run_path(str(BOOK / "_tools" / "isolate.py"))
    socket.getaddrinfo("127.0.0.1", 80)
    with pytest.raises(OSError, match="may not reach"):
        socket.getaddrinfo("host.invalid", 80)
    assert asked == ["127.0.0.1"]
