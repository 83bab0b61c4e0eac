import sys

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from mmlbook import GMML, MMLLMF
from mmlbook.book.experiments._fingerprint import fingerprint, run_stored
from mmlbook.multi.mmllmf.path import fusion_steps

PATH_MODULE = sys.modules[fusion_steps.__module__]
TASKS = [{"dataset": name, "seed": seed} for name in "ab" for seed in range(2)]


def test_arguments_and_grids_are_noticed():
    prints = [fingerprint(MMLLMF()), fingerprint(MMLLMF(k1=2)), fingerprint(MMLLMF(), {"k1": [2]})]
    assert len(set(prints)) == 3 and fingerprint(MMLLMF()) == prints[0]


@pytest.mark.parametrize(
    ("module", "name"), [(PATH_MODULE, "_KEPT_PER_ROUND"), (PATH_MODULE.equations, "POLE_GUARD")]
)
def test_a_constant_changes_the_fingerprint_of_its_users_only(monkeypatch, module, name):
    models = MMLLMF(), make_pipeline(MMLLMF()), GMML()
    before = [fingerprint(model) for model in models]
    monkeypatch.setattr(module, name, 0.5)
    assert [fingerprint(model) != old for model, old in zip(models, before)] == [True, True, False]


def test_verifying_runs_again_only_the_sets_that_moved(tmp_path, monkeypatch):
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 1)
    path, calls = tmp_path / "scores.csv", []

    def moved_on_b(dataset, seed):
        calls.append((dataset, seed))
        return {"accuracy": seed + (dataset == "b")}

    run_stored(lambda dataset, seed: {"accuracy": seed}, TASKS, path, "old")
    with pytest.raises(ValueError, match="settings"):
        run_stored(moved_on_b, TASKS, path, "new")
    monkeypatch.setattr(sys, "argv", ["experiment", "--verify"])
    run_stored(moved_on_b, TASKS, path, "new")
    assert pd.read_csv(path).accuracy.tolist() == [0, 1, 1, 2]
    assert ("a", 1) not in calls
