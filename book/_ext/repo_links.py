"""Add Binder and repository buttons when ``BOOK_REPO_URL`` says where the book is kept."""

import os


def add_links(app, config):
    url = os.environ.get("BOOK_REPO_URL", "").rstrip("/").removesuffix(".git")
    if not url:
        return
    options = config.html_theme_options
    options["repository_url"] = url
    options["repository_branch"] = os.environ.get("BOOK_REPO_BRANCH", "main")
    options["use_repository_button"] = True
    options["launch_buttons"]["binderhub_url"] = "https://mybinder.org"


def setup(app):
    app.connect("config-inited", add_links)
    return {"parallel_read_safe": True}
