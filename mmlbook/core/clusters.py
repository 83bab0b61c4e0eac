"""k-means regions, and the learners that keep one map for each."""

from sklearn.cluster import KMeans

from ..kernels.search import Index
from .geometry import QueryMaps
from .inputs import distinct_rows
from .triplets import UnitSpreadLearner
from .types import Array, Seed


def k_means(Z: Array, k: int, random_state: Seed) -> Array:
    """Return `k` centres, or half as many as there are distinct rows if that is fewer."""
    k = max(1, min(k, len(distinct_rows(Z)[0]) // 2))
    return KMeans(k, n_init=1, random_state=random_state).fit(Z).cluster_centers_


def nearest_row(Z: Array, references: Array) -> Array:
    """Return the number of the reference nearest to each row, by Euclidean distance."""
    return Index(references).nearest(Z, 1)[1][:, 0]


class Clustered(UnitSpreadLearner):
    """A learner with `n_metrics` regions, and a map for each."""

    n_metrics: int
    random_state: Seed

    def _floats_needed(self, n: int, d: int) -> float:
        return (min(self.n_metrics, n) + 1.0) * (45 * d * d + 3 * n * d) + 200.0 * n

    def _cluster(self, Z: Array) -> Array:
        """Set `_centres` and `n_metrics_`; return each row's region."""
        self._centres = k_means(Z, self.n_metrics, self.random_state)
        self.n_metrics_ = len(self._centres)
        return nearest_row(Z, self._centres)


class ClusterMaps(Clustered, QueryMaps):
    """A query takes the map of its nearest centre."""

    def _assign(self, Z: Array) -> Array:
        return nearest_row(Z, self._centres)
