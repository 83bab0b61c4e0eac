"""The equations of MML-LMF (Guo et al. 2023), one function each, with the paper's numbers.

The paper writes its closed forms for maps that act on row vectors. Here ``M = L.T @ L``, so they
are transposed. A constraint is given by its vectors `V`, of shape (1 or 2, d), and their signs.
"""

import numpy as np

from ...core.constraints import Constraints
from ...kernels.biases import lemma1_inverses, sweep_biases
from ...kernels.blocks import run_blocks
from ...kernels.choice import best_maps
from ...kernels.hinge import smooth_hinge
from ...kernels.types import Array

#: An eigenvalue of ``alpha I + S`` is kept at least this share of alpha away from zero. Saddles
#: can also amplify each other without end, so (8) cuts a bias to ``|L0| / POLE_GUARD``.
POLE_GUARD = 1e-3


def global_objective(
    L: Array, constraints: Constraints, lambda1: float = 0.0, prior: Array | float = 0.0
) -> tuple[float, Array]:
    """Return (10), ``sum_t l_s(margin_t) + lambda1 |L - prior|^2``, and its gradient."""
    losses, slopes = smooth_hinge(1 - constraints.margins(L), 1.0)
    gap = L - prior
    loss = losses.sum() + lambda1 * (gap**2).sum()
    gradient = 2 * (L @ constraints.scatter(slopes) + lambda1 * gap)
    return loss, gradient


def guarded_inverse(A: Array, alpha: Array | float) -> tuple[Array, Array]:
    """Invert a stack of symmetric matrices away from the pole; return their eigenvalues too."""
    values, vectors = np.linalg.eigh(A)
    least = POLE_GUARD * np.expand_dims(alpha, -1)
    guarded = np.where(values < -least, values, np.maximum(values, least))
    return (vectors / guarded[..., None, :]) @ vectors.mT, values


def bias_factors(L0: Array, V: Array, signs: Array, lambda2: float) -> tuple[Array, Array]:
    """Return (6) in low-rank form for m constraints, and which of them are saddles of (4).

    Bias t is ``U[t].T @ V[t]``. By the Sherman-Morrison-Woodbury formula, only a 1 x 1 or 2 x 2
    matrix is inverted. For a pair, ``U = -q L0 v / (lambda2 + q |v|^2)``.
    """
    _, n_vectors = signs.shape
    diagonals = signs[:, :, None] * np.eye(n_vectors)
    small = V @ V.mT + lambda2 * diagonals
    inverse, values = guarded_inverse(small, lambda2)
    saddles = (values < 0).sum(axis=1) < (signs < 0).sum(axis=1)
    return -inverse @ (V @ L0.T), saddles


def initial_biases(L0: Array, V: Array, signs: Array, lambda2: float) -> Array:
    """Return (5) and (6), the stationary points of (4), with shape (m, d, d)."""
    U, _ = bias_factors(L0, V, signs, lambda2)
    return U.mT @ V


def _squared_norms(U: Array, V: Array) -> Array:
    return (U @ U.mT * (V @ V.mT)).sum(axis=(1, 2))


def bias_distances(first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
    """Return squared Frobenius distances between two sets of biases ``(U, V)``, in O(d) each."""
    U, V = first
    W, Y = second
    D = np.add.outer(_squared_norms(U, V), _squared_norms(W, Y))
    for a, b in np.ndindex(V.shape[1], Y.shape[1]):
        products = 2 * U[:, a] @ W[:, b].T
        products *= V[:, a] @ Y[:, b].T
        D -= products
    return np.maximum(D, 0, out=D)


def fusion_weights(distances: Array, delta: float = 1.0) -> Array:
    """Return ``exp(-delta * distances)``, step 4 of Algorithm 1."""
    return np.exp(-np.minimum(delta * distances, 200.0))


def lemma1_inverse(alpha: float, V: Array, signs: Array) -> Array:
    """Return the inverse of ``alpha I + sum_t q_t v_t v_t^T`` by Lemma 1, for `V` of shape (m, d).

    Positive terms go first, so no step meets a pole if the whole matrix is positive definite.
    """
    inverses, _, _ = _inverses_by_lemma1(np.array([alpha], float), [(V, signs)])
    return inverses[0]


def _inverses_by_lemma1(
    alpha: Array, terms: list[tuple[Array, Array]]
) -> tuple[Array, Array, Array]:
    """Return each group's inverse, whether it is a saddle, and whether a pole was too near."""
    vectors, signs = zip(*terms, strict=True)
    V = np.concatenate(vectors)
    n = len(terms)
    groups = np.repeat(np.arange(n), [len(rows) for rows in vectors])
    _, d = V.shape
    K = np.eye(d) / alpha[:, None, None]
    denominators = lemma1_inverses(V, np.concatenate(signs), groups, K)
    saddles = np.bincount(groups, denominators < 0, n) > 0
    lost_digits = np.bincount(groups, abs(denominators) < 1e-4, n) > 0
    bounded = np.linalg.norm(K, axis=(1, 2)) < 1 / (POLE_GUARD * alpha)
    return K, saddles, lost_digits | ~bounded


def update_biases(
    L0: Array,
    biases: Array,
    scatters: Array,
    sizes: Array,
    weights: Array,
    lambda2: float,
    lambda3: float,
    terms: list[tuple[Array, Array]] | None = None,
) -> tuple[Array, Array]:
    """Return the biases after one sweep of (8), and which are saddles. (7) is groups of one.

    Each group sees the newest values of the others. `scatters` are the groups' summed signed
    scatter matrices, and `weights` their summed weights, whose diagonal is not used. Given each
    group's vectors and signs as `terms`, the inverses are computed by Lemma 1, except near a pole.
    """
    n, d, _ = scatters.shape
    coupling = lambda3 * np.asarray(weights, float)
    np.fill_diagonal(coupling, 0)
    alpha = lambda2 * sizes + coupling.sum(axis=1)
    A = scatters + alpha[:, None, None] * np.eye(d)
    safe = np.linalg.norm(scatters, axis=(1, 2)) < (1 - POLE_GUARD) * alpha
    limits = np.full(n, np.linalg.norm(L0) / POLE_GUARD)
    if terms is None:
        # True minima can amplify each other too, but only over the literal schedule's many sweeps.
        limits[safe] = np.inf
        K = np.empty_like(A)
        saddles = np.zeros(n, bool)
        doubtful = ~safe
        K[safe] = np.linalg.inv(A[safe])
    else:
        K, saddles, doubtful = _inverses_by_lemma1(alpha, terms)
    K[doubtful], values = guarded_inverse(A[doubtful], alpha[doubtful])
    saddles[doubtful] = values[:, 0] < 0
    from_later = np.tensordot(np.triu(coupling), biases, axes=1)
    known = from_later - L0 @ scatters
    return sweep_biases(known, coupling, K, limits), saddles


def choose_metrics(constraints: Constraints, maps: Array, map_of: Array) -> Array:
    """Return (11): for each point, the best of the maps that its own constraints use.

    Constraint t uses ``maps[map_of[t]]``. A point that holds no constraint takes map 0.
    """
    starts, held = constraints.by_holder
    n = len(constraints.X)
    out = np.zeros(n, np.int64)
    arrays = constraints.ends, constraints.signs, constraints.offsets, map_of

    def choose(a: int, b: int) -> None:
        best_maps(constraints.X, arrays, maps, starts[a : b + 1], held, out[a:b])

    run_blocks(choose, n, 1024)
    return out
