"""Run several solves side by side, so that their sweeps share one pass through the links.

A solve is a generator, which pauses wherever it needs the result of a sweep.
"""

from collections.abc import Generator, Sequence
from typing import Any, TypeVar

import canopy

T = TypeVar("T")

Solve = Generator[None, None, T]


def result_of(outcome: Any) -> Solve[Any]:
    """The result of a sweep in a wavefront, once the other solves have added theirs."""
    yield
    return outcome.value


def run(job: canopy.Job, solves: Sequence[Solve[T]]) -> list[T]:
    """What each of them returns."""
    results: dict[int, T] = {}
    with job.wavefront():
        while len(results) < len(solves):
            for number, solve in enumerate(solves):
                try:
                    if number not in results:
                        next(solve)
                except StopIteration as end:
                    results[number] = end.value
    return [results[number] for number in range(len(solves))]
