"""Experiments too long for a chapter. `make results NAME=<module>` runs one into book/results."""
