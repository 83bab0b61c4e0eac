"""metric-learn in an environment of its own, since it needs an older scikit-learn."""

import subprocess
import sys
from functools import cache
from pathlib import Path

PEER = ["metric-learn==0.7.0", "scikit-learn==1.7.2"]


@cache
def peer_python():
    """Return that environment's interpreter, after installing what it lacks under ``_build``."""
    python = Path(__file__).parents[2] / "_build/metric-learn/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER], check=True)
    return python
