"""Add Binder and repository links when ``BOOK_REPO_URL`` says where the book is kept."""

import os


def address():
    return os.environ.get("BOOK_REPO_URL", "").rstrip("/").removesuffix(".git")


def add_links(app, config):
    url = address()
    if not url:
        return
    options = config.html_theme_options
    options["repository_url"] = url
    options["repository_branch"] = os.environ.get("BOOK_REPO_BRANCH", "main")
    options["use_repository_button"] = True
    options["launch_buttons"]["binderhub_url"] = "https://mybinder.org"


def install_from_address(app, docname, source):
    if docname == "book/index" and address():
        source[0] = source[0].replace(
            "pip install '.[book]'  # in a clone of the repository",
            f"pip install 'mmlbook[book] @ git+{address()}'",
        )


def setup(app):
    app.connect("source-read", install_from_address)
    app.connect("config-inited", add_links)
    return {"parallel_read_safe": True}
