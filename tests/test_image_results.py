"""The stored results of the image chapters equal a slice run again."""

import numpy as np
import pandas as pd
import pytest

from mmlbook.book.experiments import (
    faces,
    mmllmf_images,
    reidentification,
)


def stored(experiment, **task):
    rows = pd.read_csv(experiment.STORED[0].path)
    return rows[(rows[list(task)] == pd.Series(task)).all(axis=1)]


@pytest.mark.needs_data
@pytest.mark.parametrize(
    ("features", "method"), [("all", "XQDA"), ("pca50", "KISSME"), ("pca50", "Local SCML")]
)
def test_figure_5_is_current(features, method):
    task = {"dataset": "PRID450S", "split": 0, "features": features, "method": method}
    again = pd.Series(reidentification.run(**task))[reidentification.RANKS]
    kept = stored(reidentification, **task).iloc[0][reidentification.RANKS]
    assert (again - kept).abs().max() < 0.02  # Four probes.


@pytest.mark.needs_data
def test_the_study_of_mmllmf_is_current():
    again = [row["test"] for row in mmllmf_images.run("PRID450S", 0)]
    kept = stored(mmllmf_images, dataset="PRID450S", split=0)
    np.testing.assert_allclose(again, kept.test, atol=0.02)


@pytest.mark.needs_data
def test_figure_6_is_current():
    variant = faces.load("lbp").variant
    for method in ("Euclidean", "KISSME", "MML-LMF, 1 metric"):
        kept = stored(faces, features="lbp", fold=0, method=method).iloc[0]
        if variant != faces.VARIANT:
            pytest.skip(f"The images here are {variant}, which the results are not of.")
        assert faces.run("lbp", 0, method)["auc"] == pytest.approx(kept.auc, abs=0.002)
