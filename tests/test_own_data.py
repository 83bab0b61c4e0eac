"""The guide "Your own data", run on files as readers have them, with only its settings changed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from mmlbook import TableEncoder

CHAPTER = json.loads((Path(__file__).parents[1] / "book" / "own_data.ipynb").read_text("utf-8"))
CELLS = ["".join(cell["source"]) for cell in CHAPTER["cells"] if cell["cell_type"] == "code"]
CELLS = [cell for cell in CELLS if cell.strip()]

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


def run(content, cells=CELLS[1:3], read=(), **settings):
    """Run the settings and then some cells on a file; return their variables."""
    Path("mine.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    names = {}
    exec(CELLS[0], names)
    names.update({"FILE": "mine.csv", "NEW_FILE": "mine.csv", "LABEL": "kind"} | settings)
    names["READ"].update({"parse_dates": ["day"]} | dict(read))
    for cell in cells:
        exec(cell, names)
    return names


def learned_from(content, **read):
    """Return the features and the labels that the guide's model would be given."""
    names = run(content, read=read)
    return TableEncoder().fit_transform(names["X"]).tolist(), names["y"].tolist()


def served(content, **read):
    """Return the forecasts that a new kernel makes for a file."""
    return run(content, [CELLS[1], CELLS[-1]], read)["forecasts"].reset_index(drop=True)


def csv(table=TABLE, **options):
    return table.to_csv(index=False, **options)


def with_cells(column, *values):
    table = TABLE.astype({column: object})
    table.loc[: len(values) - 1, column] = values
    return csv(table)


THOUSANDS = TABLE.assign(mass=TABLE["mass"].map("{:,.2f}".format))
#: A file, what its error must say, and the arguments that then read it.
FORMS = {
    "semicolons": (csv(sep=";"), None, {}),
    "tabs": (csv(sep="\t"), None, {}),
    "label in capitals": (csv().replace("kind", "KIND"), None, {}),
    "decimal commas": (csv(decimal=","), "'mass'.*numbers", {"decimal": ","}),
    "thousands": (csv(THOUSANDS), "'mass'.*numbers", {"thousands": ","}),
    "title": ("Survey,,,,\n,,,,\n" + csv(), "skiprows", {"skiprows": 2}),
    "Windows": (csv().encode("cp1252"), "encoding", {"encoding": "cp1252"}),
    "day first": (csv(date_format="%d.%m.%Y"), "'day'.*dates", {"date_format": "%d.%m.%Y"}),
    "byte order mark": (csv(lineterminator="\r\n").encode("utf-8-sig"), None, {}),
    "spaces": (csv().replace(",", ", "), None, {}),
    "trailing commas": (csv().replace("y\n", "y,\n").replace("t\n", "t,\n"), None, {}),
    "empty rows": (csv() + ",,,,\n\n", None, {}),
    "capitals": (csv().replace("heavy", "Heavy ", 9).replace("Ann Lee", "ANN LEE", 9), None, {}),
}


def test_a_file_is_learned_and_served_alike_or_the_cause_is_named():
    run(csv(), CELLS[1:-1])
    for use in learned_from, served:
        expected = use(csv())
        for content, cause, read in FORMS.values():
            if cause:
                with pytest.raises(ValueError, match=cause):
                    use(content)
            found = use(content, **read)
            assert found.equals(expected) if use is served else found == expected


@pytest.mark.parametrize("mark", ["?", "#DIV/0!", "n/a"])
def test_a_common_mark_is_a_missing_number(mark):
    marked, blank = run(with_cells("mass", mark)), run(with_cells("mass", None))
    assert_frame_equal(marked["X"], blank["X"])
    assert marked["X"]["mass"].isna().sum() == 1


@pytest.mark.parametrize("cell", ["about 2000", "<5"])
def test_other_text_among_numbers_is_named(cell):
    with pytest.raises(ValueError, match=f"'mass' is text.*{cell}"):
        learned_from(with_cells("mass", cell))


def test_blank_labels_and_a_class_of_one_are_dropped(capsys):
    names = run(with_cells("kind", None, " ") + "160000,3200,,,Total\n")
    assert names["X"].index.tolist() == list(range(2, 80))
    assert "dropping 3" in capsys.readouterr().out


def test_a_quantity_as_the_label_names_the_setting():
    with pytest.raises(ValueError, match="REGRESSION"):
        run(csv(), LABEL="mass")


@pytest.mark.parametrize(
    "settings",
    [
        {"LABEL": "is heavy", "GROUP": "site", "IGNORE": ["kind", "price"]},
        {"LABEL": "price", "REGRESSION": True, "IGNORE": ["is heavy"]},
    ],
    ids=["classes in groups", "regression"],
)
def test_the_whole_guide_ends_in_a_model_that_a_new_kernel_serves(settings):
    table = TABLE.assign(site=np.arange(80) % 10, code=np.arange(80) % 3, price=TABLE["mass"] / 7)
    table["is heavy"] = (table["kind"] == "heavy").astype(object).mask(table.index == 0)
    read = {"dtype": {"code": "category"}}
    names = run(csv(table), CELLS[1:], read, **settings)
    train, test = (names["rows"].iloc[names[side]] for side in ("train", "test"))
    assert set(train["site"]).isdisjoint(test["site"]) == ("GROUP" in settings)
    assert names["model"].columns_["code"] == "3 categories" and names["scores"].iloc[-1] > 0.75
    unlabelled = test.drop(columns=settings["LABEL"]).iloc[:, ::-1]
    expected = names["model"].predict(test)
    assert served(csv(unlabelled))["forecast"].tolist() == expected.tolist()
