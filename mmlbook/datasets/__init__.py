"""Benchmark sets, image sets and synthetic data."""

from mmlbook.datasets.benchmarks import DEVELOPMENT_SETS, EMBEDDED_SETS, PAPER_SETS, load_benchmark
from mmlbook.datasets.synthetic import make_regions

__all__ = [
    "DEVELOPMENT_SETS",
    "EMBEDDED_SETS",
    "PAPER_SETS",
    "load_benchmark",
    "make_regions",
]
