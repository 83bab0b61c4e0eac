"""The examples on pages that are not notebooks run, and the README's links lead somewhere."""

import re
from pathlib import Path

from learners import LEARNERS

ROOT = Path(__file__).parents[1]


def run_example(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    code = re.findall(r"```py(?:thon)?\n(.*?)```", text, re.S)[0]
    names = {}
    exec(code, names)
    return names


def test_the_readme_example_learns_a_useful_metric(capsys, monkeypatch):
    monkeypatch.delenv("MMLBOOK_DATA", raising=False)
    names = run_example("README.md")
    accuracy, explanation = capsys.readouterr().out.split("\n", 1)
    assert float(accuracy) > (names["y"][2000:] == "good").mean() + 0.05
    assert "5 cases" in explanation and "Seniority" in explanation


def test_the_example_on_choosing_prints_a_table(capsys):
    run_example("book/choosing.md")
    printed = capsys.readouterr().out
    assert all(name in printed for name in ("Euclidean", "NCA", "GMML", "Random forest"))


def test_the_readme_links_to_files_that_exist():
    links = re.findall(r"\]\(([^)]+)\)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert links
    assert [link for link in links if not (ROOT / link).is_file()] == []


def test_the_table_of_abilities_names_the_right_learners():
    page = (ROOT / "book" / "limits.md").read_text(encoding="utf-8")
    page = page.split("## What each can do")[1].split("\n## ")[0]
    for name in ("fit_pairs", "fit_triplets", "fit_quadruplets", "init", "partial_fit"):
        (row,) = re.findall(rf"^\| `{name}`[^|]*\|(.*)", page, re.M)
        able = {learner.__name__ for learner in LEARNERS if hasattr(learner, name)}
        assert set(re.findall(r"`(\w+)`", row)) == able
