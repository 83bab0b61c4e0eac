"""Every result in the README and on the front page follows from the stored result behind it."""

import re
from functools import cache
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from mmlbook.book import RESULTS
from mmlbook.book.experiments import table1

ROOT = Path(__file__).parents[1]
#: A score or a percentage. "90%" names an interval or a quantile, and is no result.
FIGURE = r"(?<![\w.])0?\.\d{2,}|(?<!\d)(?!90% [iq])\d+%"


def passages(text):
    """Return the paragraphs and list items outside code, each on one line."""
    prose = re.sub(r"```.*?```", "", text, flags=re.S)
    return [" ".join(part.split()) for part in re.split(r"\n(?=\n|- )", prose)]


README = passages((ROOT / "README.md").read_text(encoding="utf-8"))
CELLS = nbformat.read(ROOT / "book" / "index.ipynb", as_version=4).cells
FRONT_PAGE = passages("\n\n".join(cell.source for cell in CELLS if cell.cell_type == "markdown"))

benchmarks = cache(table1.stored)


def stored(name):
    return pd.read_csv(RESULTS / f"{name}.csv")


def score(value):
    return f"{value:.3f}".removeprefix("0")


def accuracy(method, column="accuracy", splits=20):
    rows = benchmarks().query(f"seed < {splits} and method == '{method}'")
    return score(rows.groupby("dataset")[column].mean().mean())


def mean(name, column, **where):
    rows = stored(name)
    return score(rows[rows[list(where)].eq(pd.Series(where)).all(axis=1)][column].mean())


# Each function returns a passage's phrases with their figures, and asserts its claims in words.


def local_metric_fusion():
    assert accuracy("mmllmf") < accuracy("nca")
    published = table1.published().drop("rank").mmllmf.mean()
    return [
        f"from {accuracy('euclidean')} to {accuracy('mmllmf')}",
        f"variant reaches {accuracy('mmllmf_auto')}",
        f"`NCA` has {accuracy('nca')}",
        f"published {score(published)}",
    ]


def stochastic_nca():
    divergence = stored("tandem_queue").query("n == 100_000")
    divergence = divergence.pivot_table("held_out", "question", "method")
    assert (divergence["gradient boosting"] < divergence["stochastic NCA"]).all()
    saving = 1 - divergence["stochastic NCA"] / divergence["Euclidean, hindsight"]
    brier = stored("wafer_fab").pivot_table("all", "question", "method")
    assert (brier["stochastic NCA"] / brier["tuned boosting"]).between(0.98, 1.02).all()
    return [f"{saving.min():.0%} to {saving.max():.0%} less error"]


def outside_fab():
    skill = stored("outside_fab").query("outcome == 'lots'").groupby("method").skill.mean()
    assert skill["StochasticNCARegressor"] > skill["the same as now"]
    return [
        f"`DeepNCARegressor` has a skill of {score(skill['DeepNCARegressor'])}",
        f"lasso regression {score(skill['lasso'])}",
        f"LightGBM {score(skill['LightGBM'])}",
        f"`StochasticNCARegressor` has {score(skill['StochasticNCARegressor'])}",
        f"nothing will change, which has {score(skill['the same as now'])}",
    ]


def own_classifiers():
    return [
        f"`FusedNCA` has {accuracy('fusednca')}",
        f"one metric it has {accuracy('fusednca', 'one_metric_accuracy')}",
        f"`DeepNCA` has {accuracy('deepnca')}",
        f"forest {accuracy('forest', splits=10)}",
    ]


def raw_tables():
    errors = stored("tables").pivot_table("error", "table", "method")
    ratios = errors["deep NCA"] / errors["CatBoost"]
    return [
        f"{len(ratios)} raw tables",
        f"{1 - ratios.median():.1%} less error",
        f"loses on {(ratios > 1).sum()} of them, by up to {ratios.max() - 1:.0%}",
    ]


def later_rows():
    rows = stored("later_tables")
    losses = rows.pivot_table("loss", ["role", "table"], "method")
    saving = 1 - losses["deep"] / losses["CatBoost"]
    coverage = rows.query("role == 'fresh' and method == 'deep'").coverage
    fresh = losses.loc["fresh"]
    beaten = fresh["deep"] > fresh[["constant", "linear"]].min(axis=1)
    return [
        f"{len(fresh)} tables that played no part",
        f"{saving['fresh'].median():.0%} less pinball loss",
        f"cover {coverage.median():.0%}",
        f"does better on {beaten.sum()} of the {len(fresh)}",
        f"{len(saving['development'])} development tables it has "
        f"{saving['development'].median():.0%} less",
    ]


def survival():
    concordance = stored("survival").groupby("method").concordance.mean()
    assert concordance.idxmax() == "survival forest"
    return [
        f"concordance of {score(concordance['DeepNCARegressor'])}",
        f"Cox's model has {score(concordance['Cox with logarithms'])}",
        f"survival forest {score(concordance['survival forest'])}",
    ]


def real_queues():
    rows = stored("real_queues").query("part == 'all'").set_index(["method", "log"]).sort_index()
    losses = rows[["brier", "rmse", "pinball"]]
    wins = losses.loc["deep NCA"] < losses.loc["boosting"]
    return [f"on {wins.sum(axis=None)} of {wins.size} scores"]


def embeddings():
    ours, cosine = (
        mean("banking77", "map_at_r", study="width", size=384, method=method)
        for method in ("adapter", "cosine")
    )
    return [f"from {cosine} to {ours}"]


def images():
    method = "GOG and whitened network, XQDA"
    rank1 = mean("reidentification_network", "rank1", dataset="VIPeR", method=method)
    ours, euclidean = (
        mean("faces", "auc", features="network", method=name) for name in ("Recipe", "Euclidean")
    )
    return [f"rank-1 accuracy of {rank1}", f"from {euclidean} to {ours}"]


#: The words that open a passage, and the function that gives its phrases.
PHRASES = {
    "**MML-LMF": local_metric_fusion,
    "**Stochastic NCA": stochastic_nca,
    "**A wide log": outside_fab,
    "**Our own classifiers": own_classifiers,
    "**Raw tables": raw_tables,
    "**Later rows": later_rows,
    "**Survival times": survival,
    "**Real queues": real_queues,
    "**Sentence embeddings": embeddings,
    "**Images": images,
}


def without(phrases, passage):
    for phrase in phrases:
        passage = passage.replace(phrase, "")
    return passage


@pytest.mark.parametrize("words", PHRASES)
def test_a_passage_gives_the_stored_figures_and_no_others(words):
    phrases = PHRASES[words]()
    (passage,) = (passage for passage in README if passage.startswith(f"- {words}"))
    assert [phrase for phrase in phrases if phrase not in passage] == []
    shorter = [passage for passage in FRONT_PAGE if passage.startswith(f"- {words}")]
    assert re.findall(FIGURE, without(phrases, " ".join([passage, *shorter]))) == []


def test_the_speed_ratios_are_the_stored_ones():
    leads = 1 / pd.read_csv(RESULTS / "speed_calls.csv", index_col="call").ratio
    calls = "NCA.fit", "LMNN.fit"
    ranges = [
        tuple(leads[call].agg(["min", "max", "median"]).map("{:.0f}".format)) for call in calls
    ]
    assert re.findall(r"(\d+) to (\d+) times faster.*?median of (\d+)", " ".join(README)) == ranges


def test_the_times_beside_catboost_are_the_stored_ones():
    fits = pd.read_csv(RESULTS / "tables_time.csv", index_col="size")
    ratios = fits.seconds / fits.peer_seconds
    small, large = ratios["small"], ratios["large"]
    phrases = [
        f"a median of {small.median():.1f} times CatBoost's time on the {len(small)} tables",
        f"the slower on {(small > 1).sum()} of them, by up to {small.max():.1f} times",
        f"takes {large.min():.1f} to {large.max():.1f} times as long",
    ]
    assert [phrase for phrase in phrases if phrase not in " ".join(README)] == []


def test_no_figure_goes_unchecked():
    checked = tuple(f"- {words}" for words in PHRASES)
    others = [passage for passage in README + FRONT_PAGE if not passage.startswith(checked)]
    assert [passage for passage in others if re.search(FIGURE, passage)] == []
