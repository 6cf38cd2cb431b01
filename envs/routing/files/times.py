"""Putting times in order. Only their order matters, so they are shown as the file wrote them."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing.network import Index

SNDLIB_FORMAT = "%Y%m%d-%H%M"


def rank_times(times: Sequence[str], places: Sequence[str]) -> Index:
    """Each time's rank; equal times share one. `places` says where each was written.

    Where dates can be read in two ways (01/02/2024), a reading that keeps the given order wins.
    """
    labels = pd.Series(times, dtype=object)
    ranks: list[tuple[Index, bool]] = []
    most_read = pd.Series(False, labels.index)
    with warnings.catch_warnings(action="ignore"):
        for reading, is_uniform in _readings(labels):
            most_read = max(most_read, reading.notna(), key=sum)
            if reading.isna().any():
                continue
            rank: Index = reading.rank(method="dense").to_numpy(np.int64)
            if reading.is_monotonic_increasing:
                return rank
            if is_uniform or not ranks:
                ranks.append((rank, is_uniform))
    if not ranks:
        first = int(most_read.argmin())
        raise UserError(
            f"{places[first]}: cannot read the time {times[first]!r:.40}. "
            "Use numbers, or dates such as 2024-03-01 14:30."
        )
    rank, is_uniform = ranks[0]
    if not is_uniform or any((other != rank).any() for other, _ in ranks):
        first = int((np.diff(rank) < 0).argmax()) + 1
        raise UserError(
            f"{places[first]}: the time {times[first]} is out of order, and its spelling is "
            "ambiguous. Sort the rows, or write dates as 2024-03-01 14:30."
        )
    return rank


def _readings(labels: pd.Series) -> Iterator[tuple[pd.Series, bool]]:
    """Ways to read the labels, and whether each applies one format to them all."""
    for reading in (
        pd.to_numeric(labels.str.replace(",", "."), errors="coerce"),
        pd.to_datetime(labels, format=SNDLIB_FORMAT, errors="coerce"),
        pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True),
    ):
        yield reading, True
        if reading.notna().iloc[0]:
            return
    for day_first in (False, True):
        if layout := guess_datetime_format(labels[0], dayfirst=day_first):
            yield pd.to_datetime(labels, format=layout, errors="coerce", utc=True), True
    for day_first in (False, True):
        mixed = pd.to_datetime(
            labels, format="mixed", dayfirst=day_first, errors="coerce", utc=True
        )
        yield mixed, False
