"""The built book, read offline in a real browser. `make site` builds it and runs these."""

import functools
import importlib
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

pytestmark = pytest.mark.site

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_build" / "html"
PAGES = sorted(path.stem for path in (ROOT / "book").iterdir() if path.suffix in (".md", ".ipynb"))
PUBLIC = ["", ".features", ".datasets", ".simulation", ".evaluation", ".plotting"]
PHONE = {"width": 375, "height": 740}

# Prose that still holds TeX or a MyST role was not recognised as such by the parser.
PROSE = """() => {
    const article = document.querySelector("article").cloneNode(true);
    article.querySelectorAll("pre, code, mjx-container, .cell_output .output, .sig, style, script")
        .forEach(node => node.remove());
    return article.textContent;
}"""
# The theme clips the article, so content can be out of reach although the page does not scroll.
OUT_OF_REACH = """() => {
    const article = document.querySelector("article"), edge = window.innerWidth + 1;
    const scrolls = node => node !== article && (
        (["auto", "scroll"].includes(getComputedStyle(node).overflowX)
            && node.getBoundingClientRect().right <= edge) || scrolls(node.parentElement));
    return [...article.querySelectorAll("p, li, dt, pre, code, table, img, mjx-container > svg")]
        .filter(node => node.getBoundingClientRect().right > edge && !scrolls(node))
        .map(node => node.parentElement.textContent.slice(0, 80));
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def address():
    assert (SITE / "index.html").exists(), "build the book first: make site"
    handler = functools.partial(QuietHandler, directory=SITE)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "install Chromium, or set CHROMIUM to the path of Chromium or Chrome"
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser, address):
    """A phone-sized tab, which fails its test on a script error or a failed or outside request."""
    faults = []

    def refuse(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    page = browser.new_page(viewport=PHONE, base_url=address)
    page.set_default_timeout(90_000)
    page.route(re.compile(f"^(?!{re.escape(address)}/)"), refuse)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("response", lambda reply: reply.status < 400 or faults.append(f"no {reply.url}"))
    yield page
    page.close()
    assert not faults


@functools.cache
def anchors(path):
    return set(re.findall(r'\sid="([^"]+)"', path.read_text(encoding="utf-8")))


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_typeset_linked_and_fits_a_phone(page, address, name):
    page.goto(f"/book/{name}.html")
    page.evaluate("document.querySelectorAll('article details').forEach(d => d.open = true)")

    if page.locator(".math").count():
        page.wait_for_function("window.MathJax?.startup?.promise !== undefined")
        page.evaluate("MathJax.startup.promise.then(() => null)")
    assert page.locator(".math:not(:has(mjx-container))").all_text_contents() == []
    # MathJax draws an unknown command in red, and marks any other mistake as an error.
    mistakes = page.locator("[data-mjx-error], mjx-container [fill='red']")
    assert mistakes.evaluate_all("all => all.map(x => x.closest('.math').textContent)") == []
    assert (
        re.findall(r".{0,30}(?:\$\S|\\[a-z]{3}|\{(?:eq|doc|cite)).{0,30}", page.evaluate(PROSE))
        == []
    )

    for link in set(page.evaluate("[...document.links].map(link => link.href)")):
        if link.startswith(address):
            url = urlsplit(link)
            target = SITE / unquote(url.path).lstrip("/")
            assert target.is_file(), link
            assert not url.fragment or unquote(url.fragment) in anchors(target), link

    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(OUT_OF_REACH) == []


def test_numbers_in_a_table_stand_apart(page):
    page.goto("/book/comparison.html")
    cell = page.locator("table.dataframe td").first
    assert cell.evaluate("cell => parseFloat(getComputedStyle(cell).paddingRight)") >= 5


def test_search_finds_a_chapter(page):
    page.goto("/search.html?q=saddle")
    page.locator("#search-results a[href*='local_biases']").first.click()
    page.wait_for_url("**/local_biases.html*")
    assert "saddle" in page.locator("article").first.inner_text()


@pytest.mark.parametrize("suffix", PUBLIC)
def test_the_api_page_has_every_public_name(suffix):
    module = importlib.import_module("mmlbook" + suffix)
    names = {f"{module.__name__}.{name}" for name in module.__all__}
    documented = {name.removeprefix("module-") for name in anchors(SITE / "book" / "api.html")}
    assert names and not names - documented


def test_binder_buttons_follow_the_repository_given_at_build_time(tmp_path):
    for name in ("_ext", "_static"):
        shutil.copytree(ROOT / "book" / name, tmp_path / "book" / name)
    for name in ("_config.yml", "book/references.bib", "book/why.ipynb"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: book/why\n")
    command = [Path(sys.executable).with_name("jupyter-book"), "build", tmp_path]
    environment = os.environ | {"BOOK_REPO_URL": "https://github.com/someone/theirs.git"}
    subprocess.run(command, env=environment, check=True, capture_output=True)
    html = (tmp_path / "_build" / "html" / "book" / "why.html").read_text(encoding="utf-8")
    assert "mybinder.org/v2/gh/someone/theirs/main?urlpath=lab/tree/book/why.ipynb" in html
