"""What the first release offered to readers can still be imported from where it was."""

import importlib

import pytest

OFFERED = {
    "core.constraints": "Constraints",
    "core.fusion": "FusionPath fuse nearest_groups simplest_good",
    "core.likelihood": "Likelihood",
    "core.linalg": "class_covariances class_runs starting_map",
    "core.margin": "MarginLoss",
    "core.neighbours": "class_neighbours smooth_hinge",
    "core.optimise": "lbfgs",
    "core.triplets": "Triplets class_pairs",
    "multi.cmml": "cmml_objective shared_metric",
    "multi.explanation": "Explanation",
    "multi.fused_nca": "FusedNCA",
    "multi.fused_path": "fused_objective penalty_table point_gradients",
    "multi.gnsml": "gnsml_objective whitening_map",
    "multi.lift": "lift_objective",
    "multi.lmf_equations": "bias_distances bias_factors choose_metrics fusion_weights "
    "global_objective guarded_inverse initial_biases lemma1_inverse update_biases POLE_GUARD",
    "multi.lmf_path": "fusion_steps global_problem",
    "multi.local_scml": "local_scml_objective",
    "multi.mmllmf": "MMLLMF",
    "single.anml": "anml_objective",
    "single.cdml": "Curve cdml_objective",
    "single.gmml": "gmml_map",
    "single.itml": "itml_solve",
    "single.kissme": "kissme_map",
    "single.lmnn": "lmnn_objective",
    "single.nca": "nca_objective",
    "single.scml": "fisher_basis scml_objective",
    "single.xqda": "xqda_directions",
    "stochastic.search": "FLOOR",
}


@pytest.mark.parametrize("path", OFFERED)
def test_an_offered_path_still_imports(path):
    module = importlib.import_module(f"mmlbook.{path}")
    assert [name for name in OFFERED[path].split() if not hasattr(module, name)] == []
