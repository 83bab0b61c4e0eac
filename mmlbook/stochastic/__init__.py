"""Learners for states that repeat and outcomes that are random."""
