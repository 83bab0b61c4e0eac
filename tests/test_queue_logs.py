import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mmlbook.datasets.queue_logs import load_bank_calls, load_swf
from mmlbook.simulation import states_on_arrival

HEADER = (
    "vru+line call_id customer_id priority type date vru_entry vru_exit vru_time q_start q_exit "
    "q_time outcome ser_start ser_exit ser_time server\n"
)
JANUARY = """\
A 1 77 2 PS 990131 23:59:55 0:00:00 5 0:00:00 0:00:30 30 AGENT 0:00:29 0:01:29 60 ONE
A 2 77 0 NW 990131 9:00:00 9:00:05 5 0:00:00 0:00:00 0 HANG 0:00:00 0:00:00 0 NO_SERVER
A 3 77 0 IN 990131 8:00:00 8:00:05 5 0:00:00 0:00:00 0 AGENT 8:00:04 8:00:14 10 TWO
"""
FEBRUARY = """\
A 4 77 1 PS 990201 7:00:00 7:00:05 5 7:00:05 7:00:25 20 HANG 0:00:00 0:00:00 0 NO_SERVER
A 5 77 1 PS 990201 7:10:00 7:10:05 5 7:10:05 7:10:25 20 PHANTOM 7:10:25 7:10:26 1 NO_SERVER
"""
SWF = """\
; Installation: Göteborg
 1  0  5 20  4 -1 -1  8 60 -1 1 1 1 -1 -1 -1 -1 -1
 2  3  9 -1 -1 -1 -1  2 60 -1 5 1 1 -1 -1 -1 -1 -1
 3  4 -1 -1 -1 -1 -1  2 60 -1 5 1 1 -1 -1 -1 -1 -1
 4 10  0  7  3 -1 -1 -1 -1 -1 0 1 1 -1 -1 -1 -1 -1
"""


def test_calls_cross_midnight_and_name_nobody(tmp_path, monkeypatch):
    monkeypatch.setenv("MMLBOOK_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="january.txt"):
        load_bank_calls(download=False)
    with zipfile.ZipFile(tmp_path / "bank.zip", "w") as archive:
        archive.writestr("january.txt", HEADER + JANUARY)
        archive.writestr("february.txt", HEADER + FEBRUARY)
    calls = load_bank_calls(download=False)
    expected = ["1999-01-31 08:00:04", "1999-02-01 00:00:00", "1999-02-01 07:00:05"]
    assert calls.arrival.tolist() == list(pd.to_datetime(expected))
    assert_array_equal((calls.start - calls.arrival).dt.total_seconds(), [0, 30, np.nan])
    assert (calls.end - calls.arrival).dt.total_seconds().tolist() == [10, 90, 20]
    assert calls.hung_up.tolist() == [False, False, True]
    assert not calls.isin([77, "ONE", "TWO"]).any(axis=None)


def test_jobs_may_be_cancelled_or_lack_fields(tmp_path):
    (tmp_path / "log.swf.gz").write_bytes(gzip.compress(SWF.encode("latin-1")))
    jobs = load_swf(tmp_path / "log.swf.gz")
    expected = [[0, 5, 25, 8], [3, np.nan, 12, 2], [10, 10, 17, 3]]
    assert_array_equal(jobs[["arrival", "start", "end", "processors"]], expected)
    assert jobs.cancelled.tolist() == [False, True, False]


def test_parts_of_a_job_count_once_and_an_unknown_run_time_stays_unknown(tmp_path):
    jobs = [
        (1, 0, 30, 1),
        (1, 0, 10, 2),
        (1, -1, 20, 3),
        (2, 7, 4, 2),
        (2, -1, 6, 4),
        (3, 9, -1, 0),
    ]
    lines = [f"{j} {t} 5 {run} 4 -1 -1 8 60 -1 {s} 1 1 -1 -1 -1 -1 -1" for j, t, run, s in jobs]
    lines = ["  ; An indented comment", lines[0], "\t; and another", *lines[1:]]
    (tmp_path / "log.swf").write_text("\n".join(lines))
    found = load_swf(tmp_path / "log.swf")[["job", "start", "end"]]
    assert_array_equal(found, [[1, 5, 35], [2, 12, 22], [3, 14, np.nan]])


def test_a_log_without_waits_is_refused(tmp_path):
    (tmp_path / "log.swf").write_text(SWF.splitlines()[3])
    with pytest.raises(ValueError, match="no job both an arrival and a wait"):
        load_swf(tmp_path / "log.swf")


@pytest.mark.parametrize("text", ["", "a,b\n1,2\n", SWF[:-10], "1 2 3\n", "1 " * 19, "1 " * 25])
def test_another_format_is_refused_by_name(text, tmp_path):
    (tmp_path / "other.swf").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match="other.swf is not in the Standard Workload Format"):
        load_swf(tmp_path / "other.swf")


@pytest.mark.needs_data
def test_the_real_logs():
    calls, jobs = load_bank_calls(download=False), load_swf(download=False)
    assert (len(calls), calls.queued.sum(), len(jobs)) == (61_025, 34_693, 28_481)
    assert calls.hung_up[calls.queued].mean() == pytest.approx(0.2, abs=0.01)
    used = states_on_arrival(jobs, size="processors").in_service_processors
    assert (used <= 100).mean() > 0.98  # The machine had 100.
