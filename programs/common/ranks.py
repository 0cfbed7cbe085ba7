"""What a program does outside its sweeps, in one process and on MPI ranks alike.

With no job, or one that predicts, a process works alone.
"""

import itertools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import canopy
from canopy import collectives

T = TypeVar("T")


def share(job: canopy.Job | None, count: int) -> range:
    """This rank's part of `range(count)`."""
    rank, ranks = _place(job)
    return range(count * rank // ranks, count * (rank + 1) // ranks)


def on_each(job: canopy.Job | None, work: Callable[[], T]) -> list[T]:
    """What `work` gives on each rank. If it fails on any, all raise the first one's error.

    `work` must make no collective call.
    """
    if job is None or _place(job)[1] == 1:
        return [work()]
    with collectives.together(job):
        result = work()
    return collectives.gather_objects(job, result)


def once(job: canopy.Job | None, work: Callable[[], T]) -> T:
    """Do `work` on the first rank. All get its result, or its error."""
    result: Any = on_each(job, work if _place(job)[0] == 0 else lambda: None)[0]
    return result  # type: ignore[no-any-return]


def notice(job: canopy.Job, text: str) -> None:
    if job.rank == 0:
        print(text, file=sys.stderr)


def of_pieces(
    job: canopy.Job, field: canopy.Field, measure: Callable[[NDArray[Any]], T]
) -> list[T]:
    """The `measure` of each piece of a field, on any rank. Unlike a sweep, it is in no report."""
    if job.predict:
        return [measure(field.to_numpy())]  # an unknown of the right type
    found = on_each(job, lambda: [measure(values) for _, values in field.local_pieces()])
    return list(itertools.chain(*found))


def total(
    job: canopy.Job, field: canopy.Field, term: Callable[[NDArray[Any]], Any] = lambda x: x
) -> Any:
    """The sum of `term(field.to_numpy())`, for a `term` that acts site by site."""
    return sum(of_pieces(job, field, lambda values: np.sum(term(values)).item()))


def _place(job: canopy.Job | None) -> tuple[int, int]:
    return (0, 1) if job is None or job.predict else (job.rank, job.ranks)
