"""Each chapter as a reader runs it who changes its seed, and all that its text invites."""

import nbformat
import pages
import pytest
import refresh

pytestmark = pytest.mark.invitations


@pytest.mark.parametrize("path", sorted(pages.BOOK.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_chapter_survives_the_changes_that_it_invites(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # The kernel draws with its own.
    assert refresh.run_invited(nbformat.read(path, as_version=4)) == []
