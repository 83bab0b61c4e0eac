"""The guide "Your own data", run on files as readers have them, with only its settings changed."""

import json
from pathlib import Path

import joblib
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

pytest.importorskip("skrub")

CHAPTER = json.loads((Path(__file__).parents[1] / "book" / "own_data.ipynb").read_text("utf-8"))
CELLS = ["".join(cell["source"]) for cell in CHAPTER["cells"] if cell["cell_type"] == "code"]

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "mass": rng.normal(2000, 300, 80).round(2),
        "length": rng.normal(40, 6, 80).round(1),
        "keeper": rng.choice(["Zoë", "Ann Lee"], 80),
        "day": pd.date_range("2024-01-01", periods=80),
    }
)
TABLE["kind"] = np.where(TABLE["mass"] > 2000, "heavy", "light")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mpl.rc_context():
        yield


def run(content, *, until="def reading", read=(), **settings):
    """Run the cells on a file, as far as the one that holds `until`; return their variables."""
    Path("mine.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    names = {}
    exec(CELLS[0], names)
    names.update({"FILE": "mine.csv", "LABEL": "kind"} | settings)
    names["READ"].update(read)
    for cell in CELLS[1:]:
        exec(cell, names)
        if until and until in cell:
            break
    return names


def csv(table=TABLE, **options):
    return table.to_csv(index=False, **options)


def with_cells(column, *values):
    table = TABLE.astype({column: object})
    table.loc[: len(values) - 1, column] = values
    return csv(table)


THOUSANDS = TABLE.assign(mass=TABLE["mass"].map("{:,.2f}".format))
#: A file, the setting that its error must name, and the arguments that then read it.
FORMS = {
    "semicolons": (csv(sep=";"), "sep", {"sep": ";"}),
    "tabs": (csv(sep="\t"), "sep", {"sep": "\t"}),
    "continental": (csv(sep=";", decimal=","), "sep", {"sep": ";", "decimal": ","}),
    "decimal commas": (csv(decimal=","), "decimal", {"decimal": ","}),
    "thousands": (csv(THOUSANDS), "thousands", {"thousands": ","}),
    "title": ("Survey\n" + csv(), "skiprows", {"skiprows": 1}),
    "padded title": ("Survey,,,,\n,,,,\n" + csv(), "skiprows", {"skiprows": 2}),
    "Windows": (csv().encode("cp1252"), "encoding", {"encoding": "cp1252"}),
    "UTF-16": (csv().encode("utf-16"), "encoding", {"encoding": "utf-16"}),
    "byte order mark": (csv(lineterminator="\r\n").encode("utf-8-sig"), None, {}),
    "spaces": (csv().replace(",", " , "), None, {}),
    "trailing commas": (csv().replace("y\n", "y,\n").replace("t\n", "t,\n"), None, {}),
    "empty rows": (csv() + ",,,,\n\n", None, {}),
    "a row of totals": (csv() + "160000,3200,,,\n", None, {}),
    "dates with the day first": (csv(date_format="%d.%m.%Y"), None, {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_is_read_alike_or_the_setting_is_named(form):
    content, setting, read = FORMS[form]
    if setting:
        with pytest.raises(ValueError, match=f'"{setting}"'):
            run(content)
    settings = {"DATE_FORMAT": "%d.%m.%Y"} if "dates" in form else {}
    assert_frame_equal(run(content, read=read, **settings)["cleaned"], run(csv())["cleaned"])


def test_the_table_says_how_each_column_was_read():
    table = TABLE.assign(code=np.arange(80) % 3, note=None, name=[f"n{i}" for i in range(80)])
    assert run(csv(table), CATEGORIES=["code"])["columns"]["read as"].to_dict() == {
        "mass": "number",
        "length": "number",
        "keeper": "category",
        "day": "date %Y-%m-%d",
        "code": "category",
        "note": "left out: empty",
        "name": "left out: text",
    }


@pytest.mark.parametrize("mark", ["?", "#DIV/0!", "n/a", "inf"])
def test_a_common_mark_is_a_missing_number(mark):
    marked, blank = run(with_cells("mass", mark)), run(with_cells("mass", None))
    assert_frame_equal(marked["table"], blank["table"])
    assert marked["table"]["mass"].isna().sum() == 1


@pytest.mark.parametrize("cells", [["about 2000"], ["<5"], ["$12"], [f"{i} g" for i in range(80)]])
def test_other_text_among_numbers_is_named(cells):
    with pytest.raises(ValueError, match="'mass' was read as text") as error:
        run(with_cells("mass", *cells))
    assert repr(cells[0]) in str(error.value)


def test_blank_labels_and_a_class_of_one_are_dropped(capsys):
    names = run(with_cells("kind", None, " ", "haevy"))
    assert names["rows"].index.tolist() == list(range(3, 80))
    said = capsys.readouterr().out
    assert "2 have no label" in said and "'haevy': 1" in said


def test_a_quantity_as_the_label_names_the_setting():
    with pytest.raises(ValueError, match="REGRESSION = True"):
        run(csv(), LABEL="mass")


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(
    "settings",
    [
        {"LABEL": "is heavy", "GROUP": "site", "IGNORE": ["kind"], "CATEGORIES": ["code"]},
        {"LABEL": "price", "REGRESSION": True, "IGNORE": ["is heavy"]},
    ],
    ids=["classes in groups", "regression"],
)
def test_the_whole_guide_ends_in_a_saved_pipeline(settings):
    table = TABLE.assign(site=np.arange(80) % 10, code=np.arange(80) % 3)
    table["is heavy"] = (table["kind"] == "heavy").astype(object).mask(table.index == 0)
    table["price"] = table["mass"] / 7
    if "GROUP" in settings:
        table = table.drop(columns="price").rename(columns={"length": r"$\length$"})
    names = run(csv(table), until=None, **settings)
    train, test, label = names["train"], names["test"], settings["LABEL"]
    assert set(train["site"]).isdisjoint(test["site"]) == ("GROUP" in settings)
    reordered = test.drop(columns=label).iloc[:, ::-1]
    assert joblib.load("model.joblib").score(reordered, test[label]) > 0.75
