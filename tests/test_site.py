"""The built book, read offline in a real browser. `make site` builds it and runs these."""

import functools
import html
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import api
import look
import nbformat
import pages
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.site

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_build" / "html"
PAGES = [*pages.reading_order(), "api/mmlbook.MMLLMF", "api/mmlbook.StochasticNCA"]
LAPTOP = {"width": 1280, "height": 800}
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
    with look.chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, address):
    """A phone-sized tab, which fails its test on a script error or a failed or outside request."""
    faults = []

    def refuse(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    page = browser.new_page(viewport=PHONE, has_touch=True, base_url=address)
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

    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(OUT_OF_REACH) == []

    page.set_viewport_size(LAPTOP)
    assert page.evaluate(look.TOO_WIDE) == []


def test_no_link_is_dead():
    dead = set()
    for path in (*SITE.glob("book/**/*.html"), *SITE.glob("_modules/**/*.html")):
        for link in set(re.findall(r'<a [^>]*?href="([^"]+)"', path.read_text(encoding="utf-8"))):
            url = urlsplit(html.unescape(link))
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            if url.scheme:
                continue
            if (
                not target.is_file()
                or url.fragment
                and unquote(url.fragment) not in anchors(target)
            ):
                dead.add(f"{path.name}: {link}")
    assert not dead


def test_the_download_button_gives_the_chapter_with_no_link_to_a_missing_file(page):
    page.goto("/book/why.html")
    link = page.locator("a.btn-download-source-button").evaluate("link => link.href")
    given = nbformat.reads(page.request.get(link).text(), as_version=4).cells
    stored = nbformat.read(pages.path_of("why"), as_version=4).cells
    assert [c for c in given if "outputs" in c] == [c for c in stored if "outputs" in c]
    prose = "\n".join(cell.source for cell in given if cell.cell_type == "markdown")
    assert "Guo et al. (2023)" in prose and not re.findall(r"\]\((?!#|https://).*", prose)


def test_the_contents_number_the_chapters_as_their_notebooks_do(page):
    page.goto("/book/index.html")
    listed = [text.strip() for text in page.locator(".bd-links a").all_text_contents()]
    for name in pages.reading_order()[1:]:
        number = pages.chapter_number(name)
        assert (f"{number}. " if number else "") + pages.title(name) in listed


def test_on_a_phone_the_drawer_closes_on_the_section_tapped(page):
    page.goto("/book/why.html")
    page.locator(".secondary-toggle:visible").first.tap()
    page.locator("dialog[open] a", has_text="Mahalanobis distances").tap()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator("#mahalanobis-distances > h2")).to_be_in_viewport()


def test_the_installation_and_the_index_to_the_papers_need_no_scrolling(page):
    overflow = "all => all.filter(node => node.scrollWidth > node.clientWidth + 2).length"
    page.goto("/book/index.html")
    assert page.locator("pre:has-text('pip install')").evaluate_all(overflow) == 0
    has_rocket = page.locator(".dropdown-launch-buttons").count() > 0
    assert ("rocket" in page.locator("article").inner_text()) == has_rocket
    page.goto("/book/paper_index.html")
    assert page.locator(".pst-scrollable-table-container, table").evaluate_all(overflow) == 0


def test_equations_have_the_numbers_that_their_notebooks_give_them():
    for label, (name, number) in pages.labels().items():
        if label.startswith("eq-"):
            text = (SITE / "book" / f"{name}.html").read_text(encoding="utf-8")
            assert re.search(rf'id="equation-{label}">\s*<span class="eqno">\({number}\)', text), (
                label
            )


def test_at_least_six_figures_follow_a_finger(page):
    moved = 0
    for name in (name for name in pages.reading_order() if "slider(" in api.code_of(name)):
        page.goto(f"/book/{name}.html")
        page.evaluate("document.querySelectorAll('.solution').forEach(d => d.open = true)")
        for figure in page.locator(".mmlbook-slider").all():
            bar, picture, seen = figure.locator("input"), figure.locator("img"), []
            for x in (3, bar.bounding_box()["width"] - 3):
                bar.tap(position={"x": x, "y": 10})
                picture.evaluate("picture => picture.decode()")
                seen.append((picture.get_attribute("src"), figure.inner_text()))
            assert all(left != right for left, right in zip(*seen)), name
            moved += 1
    assert moved >= 6


def test_a_solution_is_closed_and_a_figure_can_be_enlarged(page):
    page.goto("/book/why.html")
    answer = page.locator(".solution .cell_output").first
    assert answer.is_hidden()
    page.locator(".solution > summary").first.click()
    assert answer.is_visible()

    page.locator(".cell_output img").first.click()
    assert page.locator("dialog.enlarged img").bounding_box()["width"] > 1.5 * PHONE["width"]


def test_the_theme_follows_the_system(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/book/index.html")
    assert page.locator("html").get_attribute("data-theme") == "dark"


def test_the_first_screen_has_a_picture_the_installation_and_the_example(page):
    page.set_viewport_size(LAPTOP)
    page.goto("/book/index.html")
    for part in (
        "article img",
        "pre:has-text('pip install')",
        "pre:visible:has-text('.fit(')",
    ):
        assert page.locator(part).first.bounding_box()["y"] < LAPTOP["height"] - 60, part


def test_a_wide_table_keeps_its_row_names_in_sight(page):
    page.goto("/book/comparison.html")
    table = max(
        page.locator("table.dataframe:visible").all(), key=lambda t: t.bounding_box()["width"]
    )
    name, number = table.locator("tbody th").first, table.locator("td").first
    before = number.bounding_box()["x"]
    table.locator("td").last.scroll_into_view_if_needed()
    assert number.bounding_box()["x"] < before and name.bounding_box()["x"] >= 0
    assert number.evaluate("cell => parseFloat(getComputedStyle(cell).paddingRight)") >= 4


@pytest.mark.parametrize(
    ("query", "chapter", "word"),
    [
        ("saddle", "local_biases", "saddle"),
        ("missing values", "own_data", "missing"),
        ("triangle inequality", "why", "triangle"),
        ("PSD", "why", "semi-definite"),
        ("nearest neighbors", "why", "neighbour"),
        ("XQDA", "mmlbook.XQDA", ""),
    ],
)
def test_search_opens_at_the_passage(page, query, chapter, word):
    page.goto(f"/search.html?q={query}")
    page.locator(f"#search-results a[href*='/{chapter}.html']").first.wait_for()
    assert not re.search(r"\\[a-z(]", page.locator("#search-results").inner_text())
    page.locator(f"#search-results a[href*='/{chapter}.html']").first.click()
    page.wait_for_url(f"**/{chapter}.html#*")
    assert word in page.locator(":target").locator("xpath=..").inner_text().lower()


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("partial_fit", r"api/.*\.partial_fit$"),
        ("predict_quantiles", r"api/.*\.predict_quantiles$"),
        ("DeepNCA.fit", r"api/.*\.DeepNCA\.fit$"),
        ("triplet", r"/triplets\.html"),
        ("NCA", r"/neighbour_losses\.html"),
        ("hubs", r"/when_neighbours\.html"),
        ("data leakage", r"/evaluation\.html"),
        ("install", r"/index\.html"),
        ("how to save a model", r"/own_data\.html"),
    ],
)
def test_search_puts_the_method_or_the_passage_that_teaches_first(page, query, place):
    page.goto(f"/search.html?q={query}")
    expect(page.locator("#search-results a").first).to_have_attribute("href", re.compile(place))


def test_the_api_spells_out_arguments_and_links_to_sources_and_derivations(page):
    page.goto("/book/api/mmlbook.DeepNCARegressor.html")
    assert not re.findall(r"^As for \S+$", page.locator("article").inner_text(), re.M)
    page.goto("/book/api/mmlbook.NCA.html")
    page.locator("[id='mmlbook.NCA.kneighbors'] a:has(.viewcode-link)").click()
    assert "def kneighbors" in page.locator(":target").inner_text()
    page.goto("/book/api/mmlbook.equations.update_biases.html")
    assert page.locator("article a[href*='fusion.html']").count()


def test_every_listed_name_has_an_entry():
    for name in (name for names in api.groups().values() for name in names):
        file = "api.html" if api.is_constant(name) else f"api/{name}.html"
        assert name in anchors(SITE / "book" / file)


def test_a_class_shows_its_inherited_methods_and_true_attribute_names(page):
    page.goto("/book/api/mmlbook.MMLLMF.html")
    for member in ("fit", "predict", "score", "kneighbors", "at_step", "local_components_"):
        assert page.locator(f"[id='mmlbook.MMLLMF.{member}']").count() == 1
    assert {"n_metrics_", "path_"} <= set(page.locator("dt > strong").all_inner_texts())


def test_names_in_code_and_in_the_index_to_the_papers_are_links(page):
    page.goto("/book/index.html")
    page.locator(".cell_input a:visible", has_text="DeepNCA").first.click()
    page.wait_for_url("**/api/mmlbook.DeepNCA.html*")
    page.goto("/book/paper_index.html")
    assert page.locator("td:nth-child(3) a code").count() >= 40
    assert page.locator("td:nth-child(3) :not(a) > code").all_inner_texts() == []


def test_binder_and_the_installation_follow_the_repository_given_at_build_time(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("BOOK_REPO_URL", "https://github.com/someone/theirs.git")
    site = look.build("index", tmp_path)
    text = (site / "book" / "index.html").read_text(encoding="utf-8")
    assert "mybinder.org/v2/gh/someone/theirs/main?urlpath=lab/tree/book/index.ipynb" in text
    assert "git+https://github.com/someone/theirs" in text and "rocket button" in text
    download = (site / "_sources" / "book" / "index.ipynb").read_text(encoding="utf-8")
    assert "(https://github.com/someone/theirs/blob/main/book/why.ipynb)" in download
