import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mmlbook.stochastic.counts import StateCounts, distinct_states

ROWS = st.lists(
    st.tuples(st.integers(-1, 1), st.sampled_from([0.0, -0.0, 0.5]), st.integers(0, 3)), max_size=40
)


@given(ROWS, st.sampled_from([str, float, bool]), st.randoms(use_true_random=False))
def test_any_chunks_in_any_order_equal_a_plain_tally(rows, kind, random):
    def count(part):
        return StateCounts([row[:2] for row in part], [kind(row[2]) for row in part])

    whole = count(rows)
    random.shuffle(rows)
    cut = sorted(random.randint(0, len(rows)) for _ in range(2))
    a, b, c = count(rows[: cut[0]]), count(rows[cut[0] : cut[1]]), count(rows[cut[1] :])
    assert sum([a, b, c]) == c + (b + pickle.loads(pickle.dumps(a))) == whole
    tally = {(*x, y): w for x, y, w in zip(*whole.to_rows(), strict=True)}
    assert tally == Counter((*row[:2], kind(row[2])) for row in rows)
    assert a == count(rows[: cut[0]])
    assert whole + count([(0, 0, 0)]) != whole


def test_distinct_states_equal_numpys_when_the_key_would_overflow():
    X = np.random.default_rng(0).integers(0, 50, (100, 40)).astype(float).repeat(2, axis=0)
    for ours, theirs in zip(
        distinct_states(X), np.unique(X, axis=0, return_inverse=True), strict=True
    ):
        assert_array_equal(ours.ravel(), theirs.ravel())


def test_a_row_may_stand_for_several():
    weighted = StateCounts([[0], [1], [2]], list("abc"), [2, 0, 1])
    assert weighted == StateCounts([[0], [2], [0]], pd.Series(list("aca")))
    assert weighted + StateCounts([[5]], ["z"], [0]) == weighted
    assert repr(weighted) == "<StateCounts: 3 observations, 2 states, 2 outcomes>"


def test_resolution_bounds_the_table():
    counts = StateCounts(np.zeros((1000, 1)), np.linspace(0, 1, 1000), resolution=0.25)
    assert_array_equal(counts.outcomes, [0, 0.25, 0.5, 0.75, 1])


FRAME = pd.DataFrame({"a": [0, 1], "b": [2, 3]})


@pytest.mark.parametrize(
    "other, cause",
    [
        (lambda: StateCounts(FRAME[["b", "a"]], [0, 1]), "column names or their order"),
        (lambda: StateCounts(FRAME[["a"]], [0, 1]), "number of columns"),
        (lambda: StateCounts(FRAME, ["0", "1"]), "kind of outcome"),
        (lambda: StateCounts(FRAME, [0, 1], resolution=2), "resolution"),
        (lambda: StateCounts(FRAME, [0, 1], [1, -1]), "negative"),
        (lambda: StateCounts(FRAME, [0, np.nan]), "NaN"),
        (lambda: StateCounts(FRAME, pd.Series(["a", None])), "missing"),
        (lambda: StateCounts(FRAME, [0]), "inconsistent"),
        (lambda: StateCounts(FRAME.assign(b=["x", "y"]), [0, 1]), "'b'"),
        (lambda: StateCounts(FRAME.assign(b=[1, np.nan]), [0, 1]), "'b'"),
    ],
)
def test_a_refused_chunk_names_the_cause_and_loses_nothing(other, cause):
    total = StateCounts(FRAME, [0, 1])
    with pytest.raises(ValueError, match=cause):
        total += other()
    assert total == StateCounts(FRAME, [0, 1])
