"""k-means regions, for the learners that keep a map or a basis for each."""

from sklearn.cluster import KMeans

from ..inputs.rows import distinct_rows
from ..kernels.search import Index
from ..kernels.types import Array, Seed


def k_means(Z: Array, k: int, random_state: Seed) -> Array:
    """Return `k` centres, or half as many as there are distinct rows if that is fewer."""
    k = max(1, min(k, len(distinct_rows(Z)[0]) // 2))
    return KMeans(k, n_init=1, random_state=random_state).fit(Z).cluster_centers_


def regions(Z: Array, k: int, random_state: Seed) -> tuple[Array, Array]:
    """Return the centres of `k_means`, and the number of each row's nearest."""
    centres = k_means(Z, k, random_state)
    return centres, Index(centres).nearest(Z, 1)[1][:, 0]


def region_floats(k: int, n: int, d: int) -> float:
    """Estimate the numbers that a fit of one map for each of `k` regions holds at once."""
    return (min(k, n) + 1.0) * (45 * d * d + 3 * n * d) + 200.0 * n
