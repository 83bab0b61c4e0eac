"""Import paths that earlier releases offered, for modules that now live elsewhere."""

import sys
from importlib import import_module

_MOVED = {
    "core.margin": "single.lmnn",
    "core.neighbours": "core.constraints",
    "core.triplets": "core.constraints",
    "multi.explanation": "multi.fused_nca.explanation",
    "multi.fused_path": "multi.fused_nca.path",
    "multi.fused_search": "multi.fused_nca.search",
    "multi.fused_vote": "multi.fused_nca.vote",
    "multi.lmf_equations": "multi.mmllmf.equations",
    "multi.lmf_path": "multi.mmllmf.path",
}
_MOVED_FUNCTIONS = {
    "core.fusion.holdouts": "core.validation",
    "core.fusion.simplest_good": "core.validation",
    "core.inputs.distinct_rows": "core.rows",
    "core.neighbours.smooth_hinge": "kernels.hinge",
}

for _old, _new in _MOVED.items():
    _package, _name = f"mmlbook.{_old}".rsplit(".", 1)
    sys.modules[f"mmlbook.{_old}"] = _module = import_module(f"mmlbook.{_new}")
    setattr(import_module(_package), _name, _module)

for _old, _new in _MOVED_FUNCTIONS.items():
    _package, _name = f"mmlbook.{_old}".rsplit(".", 1)
    setattr(import_module(_package), _name, getattr(import_module(f"mmlbook.{_new}"), _name))

# Pickles of format 1 name two classes of an index that is now dropped when they are opened.
_search = import_module("mmlbook.kernels.search")
for _name in {"_Tree", "_Loose"} - vars(_search).keys():
    setattr(_search, _name, type(_name, (), {}))
