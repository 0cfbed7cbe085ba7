"""Put the chunks of several sweeps in one order, and run them in it."""

from collections.abc import Sequence

import numpy as np

from canopy.backends.cpu import dependences
from canopy.backends.cpu.driver import Driver
from canopy.backends.cpu.launch import between_polls
from canopy.backends.cpu.parts import Parts
from canopy.backends.interface import Halo
from canopy.lattice.box import Ints


class Interleaving:
    """An order in which each chunk comes as near to its place as its dependences and stage allow.

    Each of the `workers` gets a share of the places, and runs the chunks that depend on no other
    share. What lies between the shares is done afterwards, one part after the other.

    At most `depth` steps go abreast, so that what they share stays in the core's own cache. They
    cross one of the `bands` of places, and the next ones follow while an outer cache still has it.

    While messages are under way, chunks run ahead of this order, as separate sweeps would run them.

    `calls` has a row for each chunk, in that order: its part, and its number there.
    """

    def __init__(
        self, parts: Parts, places: Sequence[Ints], workers: int, depth: int, bands: int
    ) -> None:
        part = np.repeat(np.arange(len(parts)), list(map(len, places)))
        chunk = np.concatenate([np.arange(len(place)) for place in places])
        order, batch = _order(parts, part, places, workers, depth, bands)
        calls = np.column_stack([part, chunk])[order]
        self.calls, self._overlapping = calls.astype(np.int32), parts.overlapping
        jobs, self._stages = _jobs(batch[order], parts, workers)
        early = _early(calls[:, 0], np.concatenate(places)[order], parts)
        self._ahead = _between_polls(calls[early, 0], len(jobs), parts, workers)
        listed = np.r_[: len(calls), early]
        self.driver = Driver(calls, listed, np.r_[jobs, len(calls) : len(listed) + 1], workers)

    def run(self, halos: Sequence[Halo]) -> float:
        """Gives the seconds that the kernels took. Ctrl-C must be held back."""
        self.driver.start_over()
        run, ahead, seconds = self.driver.run, self._ahead[::-1], 0.0
        for phases, halo, parts in zip(self._stages, halos, self._overlapping, strict=False):
            seconds += sum(map(run, phases))
            arrival = halo.start()
            while ahead and ahead[-1][0] < parts and not arrival.advance():
                seconds += run(ahead.pop()[1])
            arrival.finish()
        return seconds + sum(map(run, self._stages[-1]))


def _order(
    parts: Parts, part: Ints, places: Sequence[Ints], workers: int, depth: int, bands: int
) -> tuple[Ints, Ints]:
    """The order of all chunks, and the *batch* of each.

    A stage has a batch for each worker's share, and then one for what is left of each part.
    """
    earliest, latest = np.hstack(dependences.spans([x.walk for x in parts], places))
    in_order, stage = np.sort(np.concatenate(places)), np.concatenate(parts.stages)

    def share(place: Ints, shares: int) -> Ints:
        borders = in_order[np.arange(1, shares) * len(part) // shares]
        return np.searchsorted(borders, place, "right")

    first, last = share(earliest, workers), share(latest, workers)
    # An early stage lies in few of the shares, and would leave most workers idle.
    is_shared = (first == last) & ((stage == len(parts.overlapping)) | (workers == 1))
    batch = stage * (workers + len(parts)) + np.where(is_shared, first, workers + part)
    abreast = np.array([x.step // depth for x in parts])[part]
    return np.lexsort((part, latest, abreast, share(latest, bands), batch)), batch


def _jobs(batch: Ints, parts: Parts, workers: int) -> tuple[list[int], list[list[range]]]:
    """Where each job begins; and for each stage its *phases*, whose jobs can run at the same time.

    A job is a worker's whole share, or one chunk.
    """
    jobs, stages, batches = list[int](), [], workers + len(parts)
    for stage in range(len(parts.overlapping) + 1):
        limits = np.searchsorted(batch, stage * batches + np.arange(batches + 1))
        ends = (limits[workers:] - limits[workers] + workers + len(jobs)).tolist()
        stages.append([*filter(None, map(range, [len(jobs), *ends], ends))])
        jobs += [*limits[:workers].tolist(), *range(limits[workers], limits[-1])]
    return jobs, stages


def _early(part: Ints, place: Ints, parts: Parts) -> Ints:
    """The chunks that may run while messages are under way, in the order of separate sweeps."""
    early = np.flatnonzero(part < max(parts.overlapping, default=0))
    return early[np.lexsort((place[early], part[early]))]


def _between_polls(part: Ints, first: int, parts: Parts, workers: int) -> list[tuple[int, range]]:
    """Cut the jobs of those, which count from `first`, into short phases. Each has its part."""
    limits, phases = first + np.searchsorted(part, np.arange(len(parts) + 1)), []
    for number, x in enumerate(parts):
        own, count = range(*limits[number : number + 2]), between_polls(x.demand.code, workers)
        phases += [(number, own[n : n + count]) for n in range(0, len(own), count)]
    return phases
