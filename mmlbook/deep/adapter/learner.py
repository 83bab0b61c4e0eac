"""The estimator that adapts embeddings."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ...core.classifier import MetricClassifier
from ...core.gallery import Gallery
from ...core.linalg import pad_rows, require_matches
from ...core.metrics import EmbeddedMetric
from ...inputs.judgements import read_rows, read_same
from ...inputs.parameters import FLAG, number
from ...inputs.parts import part
from ...inputs.rows import first_equal_rows, sort_rows
from ...inputs.scaling import Scaling, Training, varying_columns
from ...inputs.streaming import MOST_CELLS, ScaledRows, generator, sample
from ...kernels.blocks import run_blocks, threads
from ...kernels.types import Array, Seed
from . import settings
from .objectives import read_unit, unit, unit_rows
from .settings import Holdout, Samples, Schedule
from .supervision import Classes, Supervision
from .training import Trainer, blend, whitening
from .validation import choose_share, scorer


@part("cosine")
class CosineMetric(EmbeddedMetric):
    """Euclidean distance between unit vectors, ``sqrt(2 - 2 cos)``, after a `map` of (k, d)."""

    map: Array

    def place(self, Z: Any, dtype: Any = np.float64) -> Array:
        n = len(Z)
        U = np.empty((n, len(self.map)), dtype)
        columns = self.map.T.astype(dtype)

        def block(a: int, b: int) -> None:
            rows = unit(Z[a:b]).astype(dtype, copy=False)
            U[a:b] = unit(rows @ columns)

        run_blocks(block, n, 1024)
        return U

    def training_gallery(self, Z: Any, rows: Array) -> Gallery:
        large = len(Z) * len(self.map) > MOST_CELLS
        return Gallery(self.place(Z, np.float32 if large else np.float64), rows)

    def distances(self, points: Array, gallery: Gallery) -> Array:
        wide = Gallery(gallery.points.astype(float, copy=False), gallery.rows)
        return super().distances(points.astype(float, copy=False), wide)

    def matrices(self, Z: Array) -> Array:
        U, factors = unit_rows(Z @ self.map.T)
        along = U @ self.map  # Stretching a vector does not turn it.
        radial = along[:, :, None] * along[:, None]
        return (self.map.T @ self.map - radial) * factors[:, None] ** 2


@dataclass(eq=False, repr=False)
class EmbeddingAdapter(MetricClassifier):
    r"""A linear map of embeddings, to unit vectors whose cosines suit your own labels.

    It minimises NCA's loss within mini-batches, :eq:`eq-contrastive-loss`, with
    :math:`p_{ij} \propto \exp(\cos_{ij} / \tau)`. Held-out cases then choose how much of the
    learned metric to mix with the identity, and if they show no gain, plain cosine distance is
    kept. The output of `transform` goes into FAISS or any other vector store, under the inner
    product. To keep the map alone, save ``model.without_gallery()``. See :doc:`/book/contrastive`.

    Parameters
    ----------
    n_components : int, optional
        The width of the output; by default that of the input.
    new_classes : bool, default=False
        Whether you will search among classes that training never saw. Whole classes are then
        held out, which keeps the map nearer the identity, and gains less on the known classes.
        Without it, a little of that gain is given up for their sake, more if the classes are few;
        but new classes may still be searched worse than by plain cosine.
    temperature : float, default=0.08
        The softmax's :math:`\tau`. Lower values attend more to the nearest rows.
    max_iter : int, default=2000
        The most batches. Fewer than 40,000 rows or so get fewer: about 25 passes.
    n_neighbors : int, default=3
        Neighbours that vote in `predict`.
    standardize : bool, default=False
        Centre and scale each feature first. That changes the angles, and embeddings do not need it.
    random_state : int, RandomState or None, default=0
        Seeds the batches and the choice of held-out cases.
    n_jobs : int, optional
        Threads for embedding and searching. The result does not depend on them.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    map_ : ndarray of shape (n_components, d)
        Without `standardize`, `transform` is ``X @ map_.T`` with its rows scaled to unit length.
    learned_share_ : float
        The learned metric's share of the mixture. At 0 the map is the identity, or for a narrower
        output the projection that best keeps cosines.
    validation_scores_ : dict
        The held-out score of "cosine" and of "adapted". For classes it is MAP@R, taken at least
        ten results deep. Both are NaN if there were too few cases to hold out, and nothing was
        then learned.
    loss_history_ : ndarray
        The loss of each batch.
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from mmlbook import EmbeddingAdapter
    >>> X, y = load_digits(return_X_y=True)
    >>> adapter = EmbeddingAdapter(16).fit(X[:500], y[:500])
    >>> vectors = adapter.transform(X[500:].astype("float32"))
    >>> vectors.shape, vectors.dtype, adapter.learned_share_ > 0
    ((1297, 16), dtype('float32'), True)
    """

    _metric_kind = EmbeddedMetric
    _takes_quadruplets = False
    _streams = True

    n_components: int | None = None
    _: KW_ONLY
    new_classes: bool = False
    temperature: float = 0.08
    max_iter: int = 2000
    standardize: bool = False
    random_state: Seed = 0
    verbose: bool = False

    _rules = {
        "new_classes": FLAG,
        "temperature": number(lambda v: v >= 0.02, "a number of at least 0.02"),
    }

    def _floats_needed(self, n: int, d: int) -> float:
        return 8.0 * d * d + 0.5 * n * self._rank(d)

    def _fit_scaling(self, X: Array, weights: Array | None = None) -> Training:
        if self.standardize:
            return super()._fit_scaling(X, weights)
        n, d = X.shape  # No column is centred or dropped, since either would change the angles.
        varying_columns(X, None, range(d))
        self._require_memory(n, d)
        self._scaling = Scaling(d, np.arange(d), np.zeros(d), np.ones(d))
        rows, _ = sort_rows(X, steady=True)
        Z = ScaledRows(X, rows, self._scaling)
        return Training(Z, Z, rows)

    def _adapt(self, Z: Any, supervision: Supervision) -> CosineMetric:
        """Train on most of the `supervision`, choose a share on the rest, then train on all."""
        n, d = Z.shape
        width = self._rank(d)
        rng = generator(self.random_state)
        some = read_unit(Z, sample(np.arange(n), Samples.moments, rng))
        moments = (some.T @ some).astype(float) / len(some)
        kept, held = supervision.split(self.new_classes, rng)

        learned = np.eye(d, 1)
        share = 0.0
        cosine = adapted = np.nan
        losses: list[float] = []
        if len(held.near) >= settings.FEWEST_CASES and kept.near.size:
            first, second = sample(kept.near, Samples.pairs, rng).T
            basis = whitening(read_unit(Z, first), read_unit(Z, second))
            rank = Schedule.rank if n < Schedule.large_from else Schedule.large_rank
            trainer = Trainer(Z, basis, min(width, rank), float(self.temperature), rng)
            steps = Schedule.fewest_steps + supervision.n_rows // Schedule.rows_per_step
            steps = min(self.max_iter, steps)
            later_steps = steps // 2
            learned = trainer.advance(kept, steps - later_steps, self.verbose)

            score = scorer(Z, held, held if self.new_classes else supervision, rng)
            scores = np.array([score(blend(learned, s, moments, width)) for s in settings.SHARES])
            classes = np.unique(supervision.classes(supervision.near))
            chosen = choose_share(scores, classes.size, self.new_classes)
            share = settings.SHARES[chosen]
            cosine, adapted = scores[[-1, chosen]].mean(axis=1).tolist()
            if share:
                learned = trainer.advance(supervision, later_steps, self.verbose)
            losses = trainer.losses

        self.learned_share_ = share
        self.validation_scores_ = {"cosine": cosine, "adapted": adapted}
        self.loss_history_ = np.array(losses)
        self.n_iter_ = max(1, len(losses))
        L = blend(learned, share, moments, width)
        return CosineMetric(pad_rows(L, self.n_components or width))

    def _learn(self, Z: Array, y: Array) -> CosineMetric:
        require_matches(y)
        n_classes = np.count_nonzero(np.bincount(y) > 1)
        if self.new_classes and n_classes < Holdout.fewest_classes:
            raise ValueError(
                "new_classes=True holds out whole classes, so it needs at least four with two "
                f"rows or more, and y has {n_classes}."
            )
        return self._adapt(Z, Classes.from_labels(y, generator(self.random_state)))

    def _learn_comparisons(self, Z: Array, quadruplets: Array) -> CosineMetric:
        near, far = np.hsplit(quadruplets, 2)
        return self._adapt(Z, Supervision.from_pairs(near, far, aligned=True))

    def fit_pairs(self, X: Any, pairs: Any, same: Any = None) -> Self:
        """Learn from pairs, such as questions and their answers. The model does not classify.

        Parameters
        ----------
        X : array-like of shape (n, d)
        pairs : int array-like of shape (m, 2)
            Row numbers, with the query first. Copies of a row count as that one row, and a pair
            whose two points are equal is skipped.
        same : array-like of shape (m,), optional
            Whether each pair is matched: booleans, 0/1 or -1/+1. By default all are. Mismatched
            pairs help but are not needed, since the rest of a batch serves as negatives.
        """
        with self._fitting() as model:
            X = model._read(X)
            pairs = read_rows(pairs, len(X), 2, "pairs")
            m = len(pairs)
            same = np.ones(m, bool) if same is None else read_same(same, m)
            training = model._fit_scaling(X)
            pairs = np.argsort(training.rows)[first_equal_rows(X)[pairs]]
            first, second = pairs.T
            order = np.lexsort((first, second))
            order = order[(first != second)[order]]
            pairs, same = pairs[order], same[order]
            near, far = pairs[same], pairs[~same]
            if not near.size:
                raise ValueError("No pair of unequal points is matched, and some must be.")
            supervision = Supervision.from_pairs(near, far, aligned=False)
            model._keep(model._adapt(training.Z, supervision), training)
        return self

    @property
    def map_(self) -> Array:
        """The linear map, in the units of the raw features."""
        check_is_fitted(self)
        return self._scaling.to_raw(self._metric.map)

    def transform(self, X: Any) -> Array:
        """Return a unit vector for each row, in float32 if `X` is. A row of zeros stays zero."""
        check_is_fitted(self)
        X = self._read_query(X)
        with threads(self.n_jobs):
            return self._metric.place(ScaledRows(X, np.arange(len(X)), self._scaling), X.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
