"""Image descriptors: a sequence of images in, a row per image out."""

from mmlbook.features._gog import GOG_COLUMNS, GOGNormalizer, gog
from mmlbook.features._lbp import lbp
from mmlbook.features._network import network
from mmlbook.features._whitening import NetworkNormalizer

__all__ = ["GOG_COLUMNS", "GOGNormalizer", "NetworkNormalizer", "gog", "lbp", "network"]
