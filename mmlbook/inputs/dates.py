"""The cycles and the calendar of dates, which are given as seconds since 1970."""

import numpy as np

from ..kernels.types import Array

_WEEK, YEAR = 604_800.0, 31_556_952.0
#: The cycles of a date, in seconds.
PERIODS = {"day": 86_400.0, "week": _WEEK, "year": YEAR}
#: The parts of a date's calendar. Each is used if the dates span more than these many seconds.
LEAST_SPANS = {"weekday": _WEEK, "day of month": YEAR / 12, "month": YEAR, "day of year": YEAR}
DAYS_IN_YEAR = 366
#: The days of a leap year before each month, so that 1 March is the same day in every year.
_DAYS_BEFORE = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])


def calendar(seconds: Array) -> dict[str, Array]:
    """Return each part of the calendar, counted from 0. A week starts on Monday."""
    days = (seconds // PERIODS["day"]).astype(np.int64)
    dates = days.astype("M8[D]")
    months = dates.astype("M8[M]")
    day = (dates - months).astype(np.int64)
    month = months.astype(np.int64) % 12
    return {
        "weekday": (days + 3) % 7,
        "day of month": day,
        "month": month,
        "day of year": _DAYS_BEFORE[month] + day,
    }
