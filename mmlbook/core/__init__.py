"""What the learners share: input checks, base classes, constraints, fusion and saving."""
