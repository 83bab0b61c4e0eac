"""List the packages, two of which lie in book/. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

FROM_BOOK = {f"mmlbook.book.{name}": f"book/{name}" for name in ("experiments", "results")}

setup(packages=[*find_packages(include=["mmlbook*"]), *FROM_BOOK], package_dir=FROM_BOOK)
