"""Run the chapters during the build when ``BOOK_EXECUTE=force``; otherwise use stored outputs."""

import os


def set_mode(app, config):
    config.nb_execution_mode = os.environ.get("BOOK_EXECUTE", config.nb_execution_mode)


def setup(app):
    app.connect("config-inited", set_mode)
    return {"parallel_read_safe": True}
