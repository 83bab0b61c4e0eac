"""The adapter's numbers, other than its arguments.

A stored result notices a change to the upper-case ones. After changing any other, run the
Banking77 experiments with ``--again``.
"""

#: The shares of the learned metric that are tried. The rest is the identity's.
SHARES = (0.99, 0.9, 0.8, 0.65, 0.5, 0.3, 0.1, 0.0)
#: The least and the most of the gain on known classes that is given up for the sake of new ones.
LEAST_GIVEN_UP, MOST_GIVEN_UP = 0.03, 0.25
#: The noise added to the inputs, as a share of their spread.
NOISE = 0.3
#: The matched pairs in a batch.
ANCHORS = 256
#: With fewer held-out cases nothing is learned, and more than the most are not scored.
FEWEST_CASES, MOST_CASES = 8, 600


class Samples:
    """How many rows each estimate reads at most, so that its cost does not grow with the data."""

    spread = 1024  # For the size of the noise.
    moments = 4096  # For the mean of x x^T.
    pairs = 8192  # For the whitening.
    gallery = 3000  # Among which held-out rows are searched.
    noise, noise_per_row = 2048, 4  # Where a batch's rows of noise may start.


class Holdout:
    """What is held out, to choose the share."""

    folds_of_queries, folds_of_classes = 5, 3  # One fold is held out.
    least_depth = 10  # Results that are scored, so that a query with one answer has its rank count.
    fewest_classes = 4  # Two to train on, and two to search among.


class Schedule:
    """The size of the map, and how it is trained."""

    ridge, power = 0.2, -0.4  # Whitening is partial: in full, these would be 0 and -0.5.
    rank, large_rank, large_from = 128, 256, 50_000  # The larger rank is for so many rows or more.
    rate = 0.1  # Adam's, before it is divided by the square root of the width.
    fewest_steps, rows_per_step = 40, 20  # About 25 passes over the rows.
