"""Benchmark sets, image sets and synthetic data."""

from mmlbook.datasets.banking77 import load_banking77, load_banking77_embeddings
from mmlbook.datasets.benchmarks import DEVELOPMENT_SETS, EMBEDDED_SETS, PAPER_SETS, load_benchmark
from mmlbook.datasets.cameras import load_cameras, load_prid450s, load_viper
from mmlbook.datasets.faces import load_lfw, load_lfw_embeddings, load_orl
from mmlbook.datasets.housing import load_housing
from mmlbook.datasets.queue_logs import load_bank_calls, load_swf
from mmlbook.datasets.synthetic import make_regions

__all__ = [
    "DEVELOPMENT_SETS",
    "EMBEDDED_SETS",
    "PAPER_SETS",
    "load_bank_calls",
    "load_banking77",
    "load_banking77_embeddings",
    "load_benchmark",
    "load_cameras",
    "load_housing",
    "load_lfw",
    "load_lfw_embeddings",
    "load_orl",
    "load_prid450s",
    "load_swf",
    "load_viper",
    "make_regions",
]
