"""Two real queue logs, with a record per customer: a bank's calls and a computer's batch jobs."""

import os
import zipfile
from typing import Any

from ._files import find_file

_RAW = "https://raw.githubusercontent.com"
_BANK = "http://ie.technion.ac.il/serveng/callcenterdata"
#: The address and SHA-256 of a public copy of each month.
_MONTHS = {
    "january.txt": (
        f"{_RAW}/keguoh/hospital/8385a0709d5d53733946bd1a41ee5ee94879eea7/CallCenter/january.txt",
        "0274cfb02703a5ffadc7d381064cb177ac0b4be2fe6ce439283e80d95de9103f",
    ),
    "february.txt": (
        f"{_RAW}/mtpa/mtpa/b279e0132b731d646fe084f6f573cb9b4c86cd2e/MTPA_Chapter_6/"
        "data_anonymous_bank_february.txt",
        "4004237dcb32355816e9bf98b9a61401ec4ded56c5c66c4a51d3e78f9802cf46",
    ),
}
_BANK_FIELDS = (
    *("priority", "type", "date", "outcome"),
    *("vru_entry", "q_start", "q_time", "ser_start", "ser_time"),
)
_KTH = (
    f"{_RAW}/algo74/predictsim/3bb276a297756487d0aa12f72f8d93bd796220ac/data/swf_filtered/"
    "KTH-SP2.swf",
    "b9e3ac3fd1099d735d3be36253d3d9af447ecc74af71037600a3a858e9f8901b",
)
_SWF_FIELDS = (
    *("job", "arrival", "wait", "run_time", "processors_used", "cpu_time", "memory_used"),
    *("processors", "time_asked", "memory_asked", "status", "user", "group", "program"),
    *("queue", "partition", "preceding_job", "think_time"),
)


def load_bank_calls(*, download: bool = True) -> Any:
    """Load the calls to an Israeli bank's agents in January and February 1999. Needs pandas.

    The "Anonymous Bank" log is that of Guedj and Mandelbaum, at the Technion. It is free to use,
    and they ask to be told and acknowledged. Phantom calls are left out, as are calls that ended
    in the voice menu. Customer numbers and agents' names are never read.

    Parameters
    ----------
    download : bool, default=True
        Fetch ``january.txt`` and ``february.txt`` if neither they nor a ``bank.zip`` that holds
        them are in the folder named by ``MMLBOOK_DATA`` or in the cache.

    Returns
    -------
    DataFrame
        A row per call, in order of arrival.

        ``arrival``, ``start``, ``end``
            Local date-times. A caller who hung up has no ``start``.
        ``wait``, ``hung_up``
            Seconds in the queue, and whether the caller gave up then.
        ``type``
            The service asked for. ``IN``, the internet desk, has agents of its own.
        ``queued``, ``priority``
            Whether no agent was free; and 0, 1 or 2. Priority 2 is a head start of 90 seconds in
            the queue, and 0 is served as 1 is. The log has the priority only of callers who
            queued, so it gives the outcome away unless only they are forecast.
    """
    import pandas as pd

    months = []
    for name, (url, sha256) in _MONTHS.items():
        path = find_file(
            name, "bank.zip", source=_BANK, url=url, known_hash=sha256, download=download
        )
        place = zipfile.Path(path, name) if path.suffix == ".zip" else path
        with place.open("rb") as file:
            months.append(pd.read_csv(file, sep=r"\s+", usecols=_BANK_FIELDS))
    log = pd.concat(months, ignore_index=True)
    queued, served = log.q_time > 0, log.outcome == "AGENT"
    keep = (log.outcome != "PHANTOM") & (queued | (served & (log.ser_time > 0)))
    # The clock wraps at midnight, so measure from the call's own beginning.
    began = pd.to_timedelta(log.vru_entry)
    half_day = pd.Timedelta(hours=12)
    reached = pd.to_timedelta(log.q_start.where(queued, log.ser_start))
    menu = (reached - began + half_day) % (2 * half_day) - half_day
    arrival = pd.to_datetime(log.date.astype(str), format="%y%m%d") + began + menu
    left_queue = arrival + pd.to_timedelta(log.q_time, unit="s")
    calls = {
        "arrival": arrival,
        "start": left_queue.where(served),
        "end": left_queue + pd.to_timedelta(log.ser_time.where(served, 0), unit="s"),
        "wait": log.q_time.astype(float),
        "hung_up": ~served,
        "type": log.type.astype("category"),
        "queued": queued,
        "priority": log.priority,
    }
    return pd.DataFrame(calls)[keep].sort_values("arrival", kind="stable", ignore_index=True)


def load_swf(path: str | os.PathLike[str] | None = None, *, download: bool = True) -> Any:
    """Load a log of batch jobs in the Standard Workload Format. Needs pandas.

    Parameters
    ----------
    path : path, optional
        An ``.swf`` file, compressed or not. By default, the 28,481 jobs of the 100-processor SP2
        at KTH in 1996-97, given to the Parallel Workloads Archive by Lars Malinowsky. That copy is
        a third party's, and edited: 475 run times are cut at the time asked for, and 8 jobs are
        dropped.
    download : bool, default=True
        Fetch ``KTH-SP2.swf`` if neither it nor ``kth.zip`` is in the folder named by
        ``MMLBOOK_DATA`` or in the cache.

    Returns
    -------
    DataFrame
        A row per job, in the file's order, with NaN for what the file does not know. Times are
        seconds from the start of the log. Jobs with no arrival or no wait are left out. A job
        that ran in parts has one row: the file's summary, or else its parts added up.

        ``arrival``, ``start``, ``end``, ``wait``, ``cancelled``
            A job that was cancelled while it waited has no ``start``. One whose run time is not
            known has no ``end``; see `unfinished` in `states_on_arrival`.
        ``processors``, ``time_asked``, ``memory_asked``, ``user``, ``group``, ``queue``
            Known on arrival. Where no request is logged, ``processors`` is the number used.

        The format's other fields follow. Most are known only once the job has run.
    """
    import pandas as pd

    if path is None:
        source = "https://www.cs.huji.ac.il/labs/parallel/workload/"
        names = ["KTH-SP2.swf", "kth.zip"]
        url, sha256 = _KTH
        path = find_file(*names, source=source, url=url, known_hash=sha256, download=download)
    advice = f"{path} is not in the Standard Workload Format, of 18 numbers a line"
    try:
        options = {"comment": ";", "dtype": float, "encoding_errors": "replace"}
        jobs = pd.read_csv(path, sep=r"\s+", names=[*_SWF_FIELDS, "more"], **options)
    except ValueError as error:
        raise ValueError(f"{advice} ({error}).") from None
    jobs = jobs.dropna(how="all")  # Indented comments.
    too_long = jobs.pop("more").notna().any()
    if too_long or jobs.empty or jobs.isna().any(axis=None):
        raise ValueError(f"{advice}. Is it cut short?")
    jobs = jobs.where(jobs >= 0)
    part = jobs.status.between(2, 4)
    whole = jobs[~part]
    parts = jobs[part & ~jobs.job.isin(whole.job)]
    runs = parts.groupby("job").run_time.transform("sum", min_count=1)
    jobs = pd.concat([whole, parts.assign(run_time=runs).drop_duplicates("job")])
    jobs = jobs.sort_index().dropna(subset=["arrival", "wait"], ignore_index=True)
    if jobs.empty:
        raise ValueError(f"{path} gives no job both an arrival and a wait: -1 means unknown.")
    cancelled = (jobs.status == 5) & ~(jobs.run_time > 0)
    left_queue = jobs.arrival + jobs.wait
    jobs = jobs.assign(
        processors=jobs.processors.fillna(jobs.processors_used),
        cancelled=cancelled,
        start=left_queue.mask(cancelled),
        end=left_queue + jobs.run_time.mask(cancelled, 0),
    )
    first = ["arrival", "start", "end", "wait", "cancelled", "processors", "time_asked"]
    return jobs[[*first, *jobs.columns.drop(first)]]
