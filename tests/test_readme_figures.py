"""Every score in the README equals the stored result that it comes from."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mmlbook.book import RESULTS
from mmlbook.book.experiments import table1

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
#: The README's paragraphs, list items and table rows, each on one line.
PASSAGES = [" ".join(part.split()) for part in re.split(r"\n(?=\n|- |\| )", README)]
SCORE = r"(?<![\w.])0?(\.\d{3})\b"

stored = cache(table1.stored)


def accuracy(method, column="accuracy", splits=20):
    rows = stored().query(f"seed < {splits}")
    return rows[rows.method == method].groupby("dataset")[column].mean().mean()


def mean(name, column, **where):
    rows = pd.read_csv(RESULTS / f"{name}.csv")
    return rows[rows[list(where)].eq(pd.Series(where)).all(axis=1)][column].mean()


def to_catboost():
    errors = pd.read_csv(RESULTS / "tables.csv").pivot_table("error", "table", "method")
    return errors["deep NCA"] / errors["CatBoost"]


#: For words that single out a passage: its scores, in order.
FIGURES = {
    "| `FusedNCA`, with its own vote": lambda: [accuracy("fusednca")],
    "| Random forest": lambda: [accuracy("forest")],
    "On 18 raw tables": lambda: [np.exp(np.log(to_catboost()).mean()), to_catboost().median()],
    "| `DeepNCA`": lambda: [accuracy("deepnca")],
    "On those ten splits": lambda: [accuracy("forest", splits=10)],
    "| `MMLLMF`, our variant": lambda: [accuracy("mmllmf_auto")],
    "| `NCA`, 3-NN": lambda: [accuracy("nca")],
    "| Tuned RBF SVM": lambda: [accuracy("svm")],
    "| `MMLLMF`, the paper": lambda: [accuracy("mmllmf")],
    "| Standardised Euclidean": lambda: [accuracy("euclidean")],
    "Local metrics did not help": lambda: [accuracy("fusednca", "one_metric_accuracy")],
    "MML-LMF's published": lambda: [table1.published().drop("rank").mmllmf.mean()],
    "Banking77": lambda: [
        mean("banking77", "map_at_r", study="width", size=384, method=method)
        for method in ("adapter", "cosine")
    ],
    "GOG and a pretrained": lambda: [
        mean(file, "rank1", dataset=dataset, **where)
        for file, where in [
            ("reidentification_network", {"method": "GOG and whitened network, XQDA"}),
            ("reidentification", {"method": "XQDA", "features": "all"}),
        ]
        for dataset in ("VIPeR", "PRID450S")
    ],
    "LFW with that network": lambda: [
        mean("faces", "auc", features="network", method=name) for name in ("Recipe", "Euclidean")
    ],
}


@pytest.mark.parametrize("words", FIGURES)
def test_a_passage_gives_the_stored_scores(words):
    (passage,) = (passage for passage in PASSAGES if words in passage)
    assert re.findall(SCORE, passage) == [f"{score:.3f}"[1:] for score in FIGURES[words]()]


def test_the_speed_ratios_are_the_stored_ones():
    leads = 1 / pd.read_csv(RESULTS / "speed_calls.csv", index_col="call").ratio
    calls = "NCA.fit", "LMNN.fit"
    ranges = [
        tuple(leads[call].agg(["min", "max", "median"]).map("{:.0f}".format)) for call in calls
    ]
    assert (
        re.findall(r"(\d+) to (\d+) times faster.*?median of (\d+)", " ".join(PASSAGES)) == ranges
    )


def test_no_score_goes_unchecked():
    scored = [passage for passage in PASSAGES if re.search(SCORE, passage)]
    assert [passage for passage in scored if not any(words in passage for words in FIGURES)] == []
