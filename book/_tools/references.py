"""Citations by author and year, and the bibliography page, both made from references.bib."""

from functools import cache
from urllib.parse import quote

from pages import BOOK
from pybtex.database import parse_file
from pybtex.richtext import Text

VENUES = ("journal", "booktitle", "institution", "school", "publisher", "howpublished")


@cache
def entries():
    return dict(parse_file(BOOK / "references.bib").entries)


def _plain(latex):
    return str(Text.from_latex(latex))


def _surname(person):
    return _plain(" ".join(person.prelast_names + person.last_names))


def citation(key, in_brackets=False):
    """Return "Guo et al. (2023)", or "Guo et al., 2023" for use inside brackets."""
    entry = entries()[key]
    names = [_surname(person) for person in entry.persons["author"]]
    authors = f"{names[0]} et al." if len(names) > 2 or "others" in names else " and ".join(names)
    year = entry.fields.get("year")
    if not year:
        return authors
    return f"{authors}, {year}" if in_brackets else f"{authors} ({year})"


def _describe(key):
    entry = entries()[key]
    fields = {name.lower(): value for name, value in entry.fields.items()}
    authors = ", ".join(
        f"{_plain(' '.join(person.first_names + person.middle_names))} {_surname(person)}".strip()
        for person in entry.persons["author"]
    ).replace(", others", " et al")
    title = _plain(fields["title"])
    address = f"https://doi.org/{quote(fields['doi'])}" if "doi" in fields else fields.get("url")
    details = [f"*{_plain(fields[name])}*" for name in VENUES if name in fields]
    if "volume" in fields:
        details.append(fields["volume"] + (f"({fields['number']})" if "number" in fields else ""))
    elif "number" in fields:
        details.append(fields["number"])
    details += [_plain(fields[name]) for name in ("pages", "note") if name in fields]
    sentences = [authors, f"[{title}]({address})" if address else title, ", ".join(details)]
    if "code" in fields:
        sentences.append(f"[The authors' code]({fields['code']})")
    body = " ".join(sentence.strip().rstrip(".") + "." for sentence in sentences if sentence)
    return f'<a id="{key}"></a>**{citation(key)}.** {body}'.replace("..**", ".**")


def bibliography_page():
    keys = sorted(entries(), key=lambda key: citation(key).casefold())
    head = (
        "# Bibliography\n\n<!-- Written by `make tidy` from references.bib. -->\n\n"
        "A title links to the work, wherever we know a lasting address for it."
    )
    return "\n\n".join([head, *map(_describe, keys)]) + "\n"
