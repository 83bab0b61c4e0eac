"""The changes that a chapter invites, made as a reader would make them.

An invitation is a comment beside the sentence that makes it: ``<!-- try: old => new -->``.
"""

import copy
import re

from markup import outside_code

OTHER_SEED = 12
SEED = re.compile(r"^SEED = \d+", re.M)
INVITATION = re.compile(r"\s*<!--\s*try:\s*(.+?)\s*=>\s*(.*?)\s*-->", re.S)
INVITING = re.compile(r"(?:^|[.?!]\s+)(?:Change|Set|Try|Replace)\s[^.`$]*`(?!SEED`)")
NONSENSE = re.compile(r"\b(?:nan|NaN|inf|False)\b")


def _cells(notebook, kind):
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def _prose(notebook):
    return "\n\n".join(cell.source for cell in _cells(notebook, "markdown"))


def undeclared(notebook):
    """Return the paragraphs that tell the reader to change some code, and hold no invitation."""
    paragraphs = _prose(notebook).split("\n\n")
    return [text for text in paragraphs if INVITING.search(text) and not INVITATION.search(text)]


def hidden(text):
    """Return Markdown without its invitations."""
    return outside_code(text, lambda piece: INVITATION.sub("", piece))


def runs(notebook, seed=OTHER_SEED):
    """Return changed copies of ``notebook``, which between them take up every invitation.

    Each has another seed. Invitations share a copy unless they change the same code.
    """
    reseeded = copy.deepcopy(notebook)
    for cell in _cells(reseeded, "code"):
        cell.source = SEED.sub(f"SEED = {seed}", cell.source)
    code = "\0".join(cell.source for cell in _cells(reseeded, "code"))

    groups = [{}] if reseeded != notebook else []
    for old, new in INVITATION.findall(_prose(notebook)):
        if code.count(old) != 1:
            raise ValueError(f"{old!r} stands {code.count(old)} times in the code, and not once")
        place = range(code.index(old), code.index(old) + len(old))
        free = [group for group in groups if all(set(place).isdisjoint(p) for p in group)]
        if not free:
            groups.append({})
        (free or groups[-1:])[0][place] = new
    return [_changed(reseeded, code, group) for group in groups]


def _changed(notebook, code, changes):
    for place in sorted(changes, key=min, reverse=True):
        code = code[: place.start] + changes[place] + code[place.stop :]
    notebook = copy.deepcopy(notebook)
    for cell, source in zip(_cells(notebook, "code"), code.split("\0")):
        cell.source = source
    return notebook


def _printed(cell):
    texts = (out.get("text") or out.get("data", {}).get("text/plain", "") for out in cell.outputs)
    return "".join(texts)


def new_nonsense(stored, changed):
    """Return what the cells of ``changed`` print, where nan, inf or False is new in it."""
    pairs = zip(map(_printed, _cells(stored, "code")), map(_printed, _cells(changed, "code")))
    return [now for was, now in pairs if set(NONSENSE.findall(now)) - set(NONSENSE.findall(was))]
