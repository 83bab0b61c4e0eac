"""The examples in the docstrings run, and the API reference has what it needs."""

import doctest
import inspect
import pkgutil

import api
import pytest
from numpydoc.docscrape import NumpyDocString

PUBLIC = [name for names in api.public().values() for name in names]
PUBLIC = [name for name in PUBLIC if name.rpartition(".")[2] not in api.RETURNED]
CLASSES = [name for name in PUBLIC if inspect.isclass(pkgutil.resolve_name(name))]
EXAMPLES = [
    test
    for module in api.modules()
    for test in doctest.DocTestFinder().find(module)
    if test.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_prints_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example.globs = {"__name__": "__main__"}  # As a reader has it, with nothing imported.
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0


def test_every_class_has_an_example():
    classes = {name: pkgutil.resolve_name(name) for name in CLASSES}
    missing = [name for name, found in classes.items() if ">>>" not in found.__doc__]
    assert not missing, missing


def test_every_name_has_a_summary():
    assert [
        name for names in api.groups().values() for name in names if not api.summary(name)
    ] == []


def test_every_parameter_of_a_learner_is_described():
    missing = []
    for name in CLASSES:
        found = pkgutil.resolve_name(name)
        if hasattr(found, "get_params"):
            entries = NumpyDocString(inspect.getdoc(found))["Parameters"]
            described = {word for entry in entries for word in entry.name.split(", ")}
            missing += [
                f"{name}({p})" for p in described ^ set(inspect.signature(found).parameters)
            ]
    assert not missing, missing
