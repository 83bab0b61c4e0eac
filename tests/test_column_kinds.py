"""Each kind of column, and each rule that tells two kinds apart, from both sides."""

import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.utils import estimator_checks

import mmlbook
from mmlbook import GMML, DeepNCA, DeepNCARegressor, TableEncoder
from mmlbook.inputs import free_text
from mmlbook.inputs.cells import read_cells
from mmlbook.inputs.features import Features, forget_rare
from mmlbook.inputs.labels import read_numbers, read_target, read_weights
from mmlbook.inputs.raw import given_values, join_texts, read_texts, reconsider
from mmlbook.inputs.reading import read_table

libraries = pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
pytestmark = pytest.mark.filterwarnings("ignore:Column .* is left out", "ignore:Most of column")

FILLER = "the a printer was after today when we our office again very desk cable screen"


def tickets(n, seed=0):
    """Return synthetic sentences, and whether each holds a word of complaint."""
    rng = np.random.default_rng(seed)
    bad = rng.random(n) < 0.5
    words = np.where(bad, rng.choice(["broken", "late"], n), rng.choice(["fine", "early"], n))
    return [
        " ".join(rng.permutation([*rng.choice(FILLER.split(), 6), word])) for word in words
    ], bad


def kind_of(values):
    return TableEncoder().fit(pd.DataFrame({"c": values})).columns_["c"]


def encoded(frame, query=None):
    encoder = TableEncoder().fit(frame)
    features = encoder.transform(frame if query is None else query)
    return pd.DataFrame(features, columns=encoder.get_feature_names_out())


def cells_of(frame):
    reader = TableEncoder()
    return read_cells(reader, frame, learn=True), reader


@libraries
def test_free_text_is_used_and_is_saved_without_its_words(library, tmp_path):
    texts, bad = tickets(400)
    texts[3] = texts[350] = None
    train, new = library({"note": texts[:300]}), library({"note": texts[300:]})
    encoder = TableEncoder().fit(train)
    line = LogisticRegression(C=100).fit(encoder.transform(train), bad[:300])
    assert encoder.columns_ == {"note": "free text"}
    assert line.score(encoder.transform(new), bad[300:]) > 0.95
    assert_array_equal(encoder.transform(new[7:8]), encoder.transform(new)[7:8])
    mmlbook.save(encoder, path := tmp_path / "encoder.npz")
    assert_array_equal(mmlbook.load(path).transform(new), encoder.transform(new))
    assert b"printer" not in path.read_bytes().replace(b"\0", b"")


def test_a_forecaster_learns_from_free_text():
    texts, bad = tickets(400)
    frame = pd.DataFrame({"note": texts, "noise": np.sin(np.arange(400))})
    model = DeepNCA(max_iter=200).fit(frame[:300], bad[:300])
    assert model.score(frame[300:], bad[300:]) > 0.95
    assert model.feature_importances_[0] > 0.8 and len(model.feature_importances_) == 2


@pytest.mark.parametrize(("n_rows", "is_kept"), [(4, False), (5, True)])
def test_a_word_counts_once_it_is_in_five_texts(n_rows, is_kept):
    texts = [f"{text} zebra" if i < n_rows else text for i, text in enumerate(tickets(300)[0])]
    query = pd.DataFrame({"c": ["the printer zebra", "the printer okapi"]})
    first, second = encoded(pd.DataFrame({"c": texts}), query).to_numpy()
    assert (first != second).any() == is_kept


FIRST = ["Ann", "Bob", "Eva", "Ian", "Joe", "Kim", "Liz", "Max", "Ned", "Pam"]
NAMES = [f"{a} {b} {c}son" for a in FIRST for b in FIRST[:2] for c in FIRST]
SENTENCES = tickets(200)[0]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (NAMES, "identifiers"),
        ([name.replace(" ", ", Mr. ", 1) for name in NAMES], "identifiers"),
        ([name.lower().replace(" ", ".") + "@example.org" for name in NAMES], "identifiers"),
        ([f"Flat 2, {i} North Main Street, New York, NY 100{i}" for i in range(99)], "identifiers"),
        ([f"{i} rue de la gare" for i in range(99)], "identifiers"),
        ([f"Calle de la Paz {i}" for i in range(99)], "identifiers"),
        ([f"AB-{i:05}" for i in range(99)], "identifiers"),
        (SENTENCES, "free text"),
        ([f"{text} at home".upper() for text in SENTENCES], "free text"),
        ([f"Order {i} came {text[:20]}" for i, text in enumerate(SENTENCES)], "free text"),
        ([f"打印机今天又坏了请来{chr(0x4E00 + i)}" for i in range(99)], "free text"),
        (SENTENCES + ["no comment"] * 900, "free text"),
        (pd.Categorical(SENTENCES), "free text"),
        (pd.Categorical(SENTENCES * 2), "200 categories"),
        (SENTENCES[:30] * 10, "30 categories"),
    ],
)
def test_phrases_are_free_text_and_names_are_not(values, kind):
    assert kind_of(values).endswith(kind)


def test_a_date_brings_the_calendar_that_its_span_repeats():
    days = pd.date_range("1968-01-01", "1973-01-01")
    found = encoded(pd.DataFrame({"d": days + pd.Timedelta("23h")}))
    assert_array_equal(found["d: weekday"], days.day_of_week)
    assert_array_equal(found["d: day of month"], days.day - 1)
    assert_array_equal(found["d: month"], days.month - 1)
    assert_array_equal(
        found["d: day of year"], [day.replace(year=2000).day_of_year - 1 for day in days]
    )
    short = encoded(pd.DataFrame({"d": days[:200]}))
    assert "d: weekday" in short and "d: month" not in short


def test_dates_bring_their_differences_which_hold_on_later_dates():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(900), "D")
    nights, ahead = rng.integers(1, 15, 900), rng.integers(0, 300, 900)
    stays = pd.DataFrame({"booked": start - pd.to_timedelta(ahead, "D"), "in": start})
    stays["out"] = start + pd.to_timedelta(nights, "D")
    found = encoded(stays[:365], stays) / 86_400
    assert_array_equal(found["out: since in"], nights)
    assert_array_equal(found["out: since booked"], nights + ahead)
    gap = encoded(stays[:365], stays[-1:].assign(out=pd.NaT))["out: since in"] / 86_400
    assert gap.item() == pytest.approx(7.5, abs=1)
    model = DeepNCARegressor(max_iter=200).fit(stays[["in", "out"]][:365], 90.0 * nights[:365])
    assert model.score(stays[700:], 90.0 * nights[700:]) > 0.95


def test_only_numbers_and_running_time_are_marked_as_unbounded():
    days = pd.date_range("2020-01-01", periods=200, freq="61h")
    frame = pd.DataFrame({"a": days, "b": days[::-1], "x": 1.5, "t": days.time, "s": SENTENCES})
    cells, reader = cells_of(frame.assign(c=list("pq" * 100)))
    features = Features.fit(cells, reader._columns)
    kinds = pd.Series(features.kinds(reader._columns), features.names(reader._columns))
    assert kinds[kinds == "date"].index.tolist() == ["a", "b"]
    assert kinds[kinds == "number"].index.tolist() == ["b: since a", "x"]
    assert kinds[["a: month", "t: sine of day"]].tolist() == ["calendar"] * 2
    assert set(kinds[features.sources == 4]) == {"text"}


@pytest.mark.parametrize("frequency", ["M", "D", "Q"])
@pytest.mark.parametrize("dtype", [None, object])
def test_a_period_is_the_date_on_which_it_starts(frequency, dtype):
    periods = pd.Series(pd.period_range("2015-01", periods=60, freq=frequency)).shift()
    expected = encoded(pd.DataFrame({"p": periods.dt.start_time}))
    assert_array_equal(
        encoded(pd.DataFrame({"p": periods.astype(dtype or periods.dtype)})), expected
    )


@libraries
def test_a_time_of_day_is_on_its_cycle(library):
    times = [datetime.time(0, 1), datetime.time(6), datetime.time(23, 59), None]
    cells, reader = cells_of(library({"t": times}))
    assert [reader._columns[0].show(cell) for cell in cells[:, 0]] == times
    expected = [[0, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    found = encoded(library({"t": times}))[["t: sine of day", "t: cosine of day", "t: gap"]]
    assert_allclose(found, expected, atol=0.005)


def test_numbers_as_text_are_categories_if_each_is_common():
    values = ["<1", *map(str, range(1, 21)), ">20"]
    assert kind_of(values * 200) == "22 categories"
    with pytest.raises(ValueError, match="mostly numbers"):
        kind_of(values * 2)
    with pytest.raises(ValueError, match="mostly dates"):
        kind_of([f"2024-01-{day:02}" for day in range(1, 23)] * 200)


@pytest.mark.parametrize(
    ("counts", "groups"),
    [
        ({"AA": 810, "Aa": 180, "aa": 10, "AA ": 2}, [0, 1, 2, 0]),
        ({"250": 90, "250.0": 60, "401": 50}, [0, 1, 2]),
        ({"AaBb": 100, "aabb": 25, "AABB": 25}, [0, 1, 2]),
        ({"clay": 500, "Clay ": 99, "Clay": 12, "CLAY": 1, "sand": 99}, [0, 0, 0, 0, 1]),
        ({"250": 90, "250.0": 4, "401": 50}, [0, 0, 1]),
    ],
)
@pytest.mark.parametrize("dtype", ["category", object])
def test_common_spellings_are_categories_and_strays_are_not(counts, groups, dtype):
    values = pd.Series(np.repeat([*counts], [*counts.values()])).astype(dtype)
    _, reader = cells_of(values.to_frame("c"))
    codes = read_cells(reader, pd.DataFrame({"c": [*counts]}))[:, 0]
    assert pd.factorize(codes)[0].tolist() == groups


def test_a_word_in_capitals_is_another_category_only_in_a_categorical_dtype():
    genes = ["BRCA", "Brca"] * 20
    assert kind_of(genes) == "1 categories" and kind_of(pd.Categorical(genes)) == "2 categories"
    assert kind_of(["true", "TRUE", "1"] * 20) == "1 categories"


def test_a_later_batch_in_capitals_brings_no_new_category():
    _, reader = cells_of(pd.DataFrame({"c": ["clay", "sand"] * 20}))
    later = read_cells(reader, pd.DataFrame({"c": ["CLAY", "SAND"] * 20}), learn=True)
    assert later[:2, 0].tolist() == [0, 1]


def test_all_columns_with_units_are_named_with_advice_that_keeps_their_values():
    sizes = np.arange(40) * 37.5 + 900
    X = pd.DataFrame({"engine": [f"{v:,} cc" for v in sizes], "use": [f"{v} km/kg" for v in sizes]})
    with pytest.raises(ValueError, match="'engine' is text.*'use' is text") as caught:
        TableEncoder().fit(X)
    advice = re.search(r"pandas.to_numeric\(.*\[0\]\)", str(caught.value))[0]
    for name in X:
        assert_array_equal(eval(advice, {"pandas": pd, "X": X, "name": name}), sizes)


def test_an_empty_column_is_named():
    with pytest.warns(UserWarning, match="'c' is left out: it is empty"):
        assert kind_of([np.nan] * 9) == "left out: empty"


CODES = [2**60 + 1, 2**60 + 2, 2**60 + 3]


@pytest.mark.parametrize(
    "query",
    [
        pd.DataFrame({"c": pd.Categorical.from_codes([0, 1, 2, -1], CODES)}),
        pd.DataFrame({"c": pd.array([*CODES, None], "Int64")}),
        pl.DataFrame({"c": [*CODES, None]}),
        pa.table({"c": pa.array([*CODES, None]).dictionary_encode()}),
        pa.table({"c": pa.array([*CODES, None]).dictionary_encode()}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
    ],
)
def test_large_codes_are_exact_beside_a_gap(query):
    _, reader = cells_of(pd.DataFrame({"c": pd.Categorical.from_codes([0, 1, 2, -1], CODES)}))
    assert_array_equal(read_cells(reader, query)[:, 0], [0, 1, 2, np.nan])


def test_categorical_dates_are_the_same_in_any_unit():
    days = pd.Series(pd.date_range("2024-01-01", periods=3, unit="ns"))
    _, reader = cells_of(days.astype("category").to_frame("c"))
    for query in days.dt.as_unit("s").astype("category"), days.dt.as_unit("us"), days.dt.date:
        assert read_cells(reader, query.to_frame("c"))[:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("zone", ["America/New_York", "dateutil/America/New_York"])
@pytest.mark.parametrize("dtype", [None, object])
def test_a_named_zone_is_read_on_its_own_clocks(zone, dtype):
    clocks = pd.Series(pd.date_range("2024-01-01 09:00", periods=12, freq="30D"))
    zoned = clocks.dt.tz_localize(zone)
    cells, reader = cells_of(zoned.astype(dtype or zoned.dtype).to_frame("c"))
    assert_array_equal(cells, cells_of(clocks.to_frame("c"))[0])
    utc = zoned.dt.tz_convert("UTC").to_frame("c")
    for query in pl.from_pandas(utc), pa.table(utc):
        assert_array_equal(read_cells(reader, query), cells)


def test_a_zone_without_a_name_is_refused():
    class Summer(datetime.tzinfo):
        def utcoffset(self, moment):
            return moment and datetime.timedelta(hours=int(3 < moment.month < 11))

    with pytest.raises(ValueError, match="'c' cannot be read.*time zone"):
        kind_of(pd.Series([datetime.datetime(2024, 1, 1, tzinfo=Summer())], dtype=object))


def test_unusual_types_of_polars_and_arrow_are_read():
    plain = {"n": [1, 2, None], "s": ["a", None, "b"]}
    expected = encoded(pd.DataFrame(plain))
    wide = pl.DataFrame(plain).cast({"n": pl.Int128})
    views = pa.table(plain | {"s": pa.array(plain["s"], pa.string_view())})
    for frame in wide, views, pa.record_batch(plain):
        assert_array_equal(encoded(frame), expected)
        with pytest.raises(ValueError, match="'s' is not numeric"):
            read_table(frame)
    assert_array_equal(read_table(wide[["n"]]), [[1], [2], [np.nan]])


@pytest.mark.parametrize("dtype", [complex, object])
def test_complex_numbers_are_refused_by_name(dtype):
    with pytest.raises(ValueError, match="'c' holds complex"):
        kind_of(pd.Series([1j, 2 + 1j], dtype=dtype))


@pytest.mark.parametrize(
    "form",
    [
        lambda values: values,
        lambda values: pa.chunked_array([values]),
        lambda values: pa.table({"y": values}),
        lambda values: pd.Series(values, dtype=pd.ArrowDtype(values.type)),
    ],
)
@pytest.mark.parametrize("labels", [["a", "b", "b"], [1, 2, 2]])
def test_nulls_among_arrows_categories_are_refused(form, labels):
    assert read_target(form(pa.array(labels).dictionary_encode())).tolist() == labels
    holed = form(pa.array([*labels, None]).dictionary_encode())
    with pytest.raises(ValueError, match="missing values"):
        GMML().fit(np.eye(4), holed)
    with pytest.raises(ValueError, match="groups has missing values"):
        DeepNCA().fit(np.eye(4), [0, 1, 0, 1], groups=holed)
    with pytest.raises((ValueError, TypeError), match="NaN|NAType|could not convert"):
        read_weights(holed, 4)


def test_a_target_that_is_text_is_named_with_a_value_and_a_remedy():
    with pytest.raises(ValueError, match="'price'.*'385,500'.*thousands=','"):
        read_numbers(pd.Series(["900", "385,500"], name="price"))
    with pytest.raises(ValueError, match="'soil'.*'clay'.*classifier"):
        read_numbers(pl.Series("soil", ["clay", "sand"]))


def test_an_unknown_value_is_neither_of_two_categories():
    query = pd.DataFrame({"c": ["a", "b", "z", None]})
    assert encoded(query[:2], query)["c: b"].tolist() == [0, 1, 0.5, 0.5]


def test_the_encoder_takes_the_names_of_its_input():
    estimator_checks.check_transformer_get_feature_names_out("TableEncoder", TableEncoder())
    estimator_checks.check_transformer_get_feature_names_out_pandas("TableEncoder", TableEncoder())
    encoder = TableEncoder().fit([[1.0, 2], [np.nan, 3]])
    assert encoder.get_feature_names_out(["a", "b"]).tolist() == ["a", "a: gap", "b"]


@libraries
def test_values_are_returned_as_they_were_given(library):
    table = {"name": NAMES, "note": SENTENCES, "soil": ["clay", "sand"] * 100}
    _, reader = cells_of(library(table))
    query = library({"soil": [" Chalk", None], "note": [None, "It <b>broke</b>"]})
    assert given_values(reader, query) == [[None, None, " Chalk"], [None, "It <b>broke</b>", None]]
    texts = join_texts(read_texts(reader, library(table)), 200, read_texts(reader, query), 2)
    assert texts[0].tolist() == [*NAMES, None, None]
    assert texts[1].tolist() == [*SENTENCES, None, "It <b>broke</b>"] and len(texts) == 2


@pytest.mark.parametrize("n_first", [10, 25])
def test_columns_that_began_with_few_rows_end_as_one_fit_has_them(n_first):
    frame = pd.DataFrame({"product": [f"p{i % 40}" for i in range(200)], "x": np.arange(200.0)})
    frame = frame.assign(name=NAMES, note=SENTENCES)
    first, reader = cells_of(frame[:n_first])
    texts = read_texts(reader, frame)
    cells = np.vstack([first, read_cells(reader, frame[n_first:], learn=True)])
    columns, cells, texts = reconsider(reader._columns, cells, texts)
    expected, whole = cells_of(frame)
    assert list(map(str, columns)) == list(map(str, whole._columns))
    assert_array_equal(cells, expected)
    assert {place: list(values) for place, values in texts.items()} == {2: NAMES, 3: SENTENCES}


def test_what_rests_on_four_rows_is_forgotten_and_what_rests_on_five_is_not():
    towns = np.repeat(["one", "four", "five", "ten", "score", None], [1, 4, 5, 10, 20, 2])
    frame, query = pd.DataFrame({"c": towns}), pd.DataFrame({"c": ["five", "ten", "one", None]})
    encoder = TableEncoder().fit(frame, np.arange(42.0))
    shared = encoder.without_rare_categories()
    assert set(shared._columns[0].levels) == {"five", "ten", "score", None}
    assert np.count_nonzero(shared._features.means[0]) == 3
    assert np.count_nonzero(encoder._features.means[0]) == 6
    assert_array_equal(shared.transform(query)[:2], encoder.transform(query)[:2])
    assert_array_equal(*shared.transform(query)[2:])
    assert len(set(shared.get_feature_names_out())) == shared.transform(query).shape[1]

    cells = read_cells(encoder, frame)
    for start, names, n_means in (0, 5, 6), (1, 4, 5), (2, 4, 4):
        columns, features = forget_rare(encoder._columns, encoder._features, cells[start:])
        assert len(set(columns[0].levels) - {None}) == names
        assert np.count_nonzero(features.means[0]) == n_means


@pytest.mark.parametrize(("n_present", "is_used"), [(4, False), (5, True)])
def test_a_number_in_under_five_rows_gives_only_its_gaps(n_present, is_used):
    values = [*range(70, 70 + n_present), *[np.nan] * 30]
    assert ("c" in encoded(pd.DataFrame({"c": values}))) == is_used


@pytest.mark.parametrize(
    ("n_new", "effect", "is_apart"), [(50, 5, True), (4, 5, False), (50, 0, False)]
)
def test_a_new_category_is_set_apart_if_it_is_common_and_differs(n_new, effect, is_apart):
    frame = pd.DataFrame({"c": ["a", "b"] * 50 + ["c", "d"] * n_new})
    cells, reader = cells_of(frame[:100])
    features = Features.fit(cells, reader._columns)
    cells = read_cells(reader, frame, learn=True)
    y = effect * cells + np.sin(np.arange(len(cells)))[:, None]
    a, b, c, d = features.with_new_categories(cells, y, np.ones(len(y))).strata(cells[98:102])
    assert a == b and len({a, c, d}) == (3 if is_apart else 1)


def test_a_row_that_stands_for_many_is_no_identifier():
    stations = pd.DataFrame({"c": [f"station{i}" for i in range(30)]})
    for counts, kind in (None, "identifier"), (np.full(30, 40), "category"):
        read_cells(reader := TableEncoder(), stations, learn=True, counts=counts)
        assert reader._columns[0].kind == kind


def test_a_holiday_seen_seven_times_is_forecast():
    days = pd.date_range("2010-01-01", "2017-12-31")
    is_holiday, is_past = (days.month == 7) & (days.day == 4), days.year < 2017
    y = np.where(is_holiday, 200, 20) + np.random.default_rng(0).normal(0, 2, len(days))
    frame = pd.DataFrame({"d": days})
    model = DeepNCARegressor(max_iter=400).fit(frame[is_past], y[is_past])
    assert_allclose(
        model.predict(frame[~is_past]), np.where(is_holiday, 200, 20)[~is_past], rtol=0.2
    )


@pytest.mark.parametrize(("n_years", "n_means"), [(4, 0), (4.5, 182), (7, 365)])
def test_a_day_of_the_year_has_a_mean_once_it_has_five_rows(n_years, n_means):
    frame = pd.DataFrame({"d": pd.date_range("2001-01-01", periods=int(365.25 * n_years))})
    encoder = TableEncoder().fit(frame, np.sin(np.arange(len(frame))))
    assert np.count_nonzero(encoder._features.means.get(0, [])) == n_means


def test_words_hashed_once_give_the_hashes_of_whole_texts():
    texts = [*SENTENCES[:9], "It's  LATE,late!\u00a0ΟΔΟΣ x\ty", "打印机 a打b", "", "no no no"]
    for some in texts, [""]:
        assert (free_text._occurrences(some) != free_text._HASHER.transform(some)).nnz == 0


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_a_column_is_read_alike_by_pandas_and_value_by_value(dtype):
    values = pd.Series(["sand", None, "Clay ", " ", "clay", "peat", "clay"] * 9, dtype=object)
    expected, reader = cells_of(values.to_frame().set_axis([None], axis=1))
    frame = values.astype(dtype).to_frame().set_axis([None], axis=1)
    assert_array_equal(expected[:7, 0], [2, np.nan, 0, np.nan, 0, 1, 0])
    for rows in slice(None), slice(0, 1), slice(1, 2):
        assert_array_equal(read_cells(reader, frame[rows]), expected[rows])


def test_a_rows_mean_outcome_is_that_of_the_other_folds():
    rng = np.random.default_rng(0)
    cells, reader = cells_of(pd.DataFrame({"c": rng.choice(list("abcdef"), 3000), "x": 1.0}))
    y, folds = cells[:, :1] + rng.normal(size=(3000, 1)), np.arange(3000) % 3
    features = Features.fit(cells, reader._columns)
    found = features.fit_means(cells, reader._columns, y, np.ones(3000), folds)[:, 6]
    others = pd.Series(y[folds > 0, 0] - y.mean()).groupby(cells[folds > 0, 0]).mean()
    assert_allclose(found[folds == 0], others[cells[folds == 0, 0]], rtol=0.01)
