"""Why a model predicted what it did."""

from dataclasses import dataclass
from typing import Any

from ...kernels.types import Array


@dataclass(frozen=True, eq=False)
class Explanation:
    """The neighbours behind one prediction, heaviest first. Print it for a summary.

    Attributes
    ----------
    prediction : label
    probability : float
        Of the predicted class.
    rows : int array of shape (k,)
        Training rows. Of equal rows, which vote together, the first is named.
    labels : array of shape (k,)
        Each neighbour's class; of equal rows, the commonest.
    weights : array of shape (k,)
        Each neighbour's share of the vote. They sum to 1.
    distances : array of shape (k,)
    metrics : int array of shape (k,)
        The metric that each neighbour brings.
    stress : array of shape (n_metrics, d)
        How much each metric stresses each feature: the squared length of a step of one standard
        deviation along it, as a share of the sum over features.
    feature_names : list of str
    """

    prediction: Any
    probability: float
    rows: Array
    labels: Array
    weights: Array
    distances: Array
    metrics: Array
    stress: Array
    feature_names: list[str]

    def __str__(self) -> str:
        lines = [f"{self.prediction}, with probability {self.probability:.3f}"]
        columns = self.rows, self.labels, self.weights, self.distances, self.metrics
        for row, label, weight, distance, metric in list(zip(*columns, strict=True))[:5]:
            lines.append(
                f"  row {row} ({label}): weight {weight:.3f}, distance {distance:.3f}, "
                f"metric {metric}"
            )
        if len(self.rows) > 5:
            lines.append(f"  {len(self.rows) - 5} more rows: weight {self.weights[5:].sum():.3f}")
        for metric in sorted(set(self.metrics[:5].tolist())):
            shares = self.stress[metric]
            top = [f"{self.feature_names[f]} {shares[f]:.0%}" for f in (-shares).argsort()[:3]]
            lines.append(f"  metric {metric} stresses {', '.join(top)}")
        return "\n".join(lines)
