"""Learners of several metrics, one per file."""
