"""Learners of one metric."""
