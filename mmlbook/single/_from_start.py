"""What the learners share that improve one map, from a start that the user may choose."""

from dataclasses import dataclass

from ..core.learner import MetricLearner
from ..core.metrics import LinearMetric
from ..core.starts import focused_map, given_map, named_map
from ..kernels.types import Array


@dataclass(eq=False, repr=False, kw_only=True)
class FromStart(MetricLearner):
    """A linear learner with the arguments `init` and `warm_start`."""

    _metric_kind = LinearMetric
    _unit_spread = True

    init: str | Array = "auto"
    warm_start: bool = False
    max_iter: int = 200
    tol: float = 1e-4
    verbose: bool = False

    def _given_map(self) -> Array | None:
        """Return the map, in scaled units, that `warm_start` or an array as `init` starts from."""
        n_rows = getattr(self, "n_components", self.n_features_in_)
        if self.warm_start and hasattr(self._earlier, "_metric"):
            before = list(getattr(self._earlier, "feature_names_in_", ()))
            now = list(getattr(self, "feature_names_in_", ()))
            if before and now and before != now:
                raise ValueError("With warm_start, the columns must be those of the earlier fit.")
            name = "With warm_start, the earlier map"
            return given_map(self._earlier.components_, name, n_rows, self._scaling)
        if isinstance(self.init, str):
            return None
        return given_map(self.init, "init", n_rows, self._scaling)

    def _first_map(self, Z: Array, y: Array | None = None, for_softmax: bool = False) -> Array:
        """Return the map that was given, or else the one that `init` names."""
        L = self._given_map()
        if L is not None:
            return L
        _, d = Z.shape
        L = named_map(self.init, Z, self._rank(d), y)
        return focused_map(L, Z, self.penalty > 0) if for_softmax else L
