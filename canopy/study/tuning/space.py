"""The settings that a search may change, and those that are worth trying next to one."""

import functools
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import attrs

from canopy.job.job import Job, runner_of
from canopy.job.report import Report
from canopy.lattice.geometry import Geometry
from canopy.lattice.partition import factor, factorizations
from canopy.schedule.coalescing import MOST_HOPS, PAPERS, SWITCHES, Coalescing

Layout = tuple[int, ...]

_SHAPES = 3  # of a node's box, beside the start's
_LADDER = 8  # the ratio of one thread limit to the next, before the search narrows
_FEWEST_BYTES = 64  # in a buffer
_LOPSIDED = 0.2  # by which two layouts' remote accesses for each site on a face then differ


class Setting(NamedTuple):
    """The keywords of `Job` that are searched."""

    nodes: Layout
    threads: int
    merge_rounds: bool
    coalescing: Coalescing

    @staticmethod
    def of(job: Job) -> "Setting":
        """A policy that the user has given is no part of it, as it is never changed."""
        return Setting(runner_of(job).scope.nodes, job.threads, job.merge_rounds, PAPERS)

    def changes(self, start: "Setting") -> dict[str, Any]:
        return {name: x for name, x in self._asdict().items() if x != getattr(start, name)}

    def complexity(self, start: "Setting") -> tuple[int, ...]:
        """Less for fewer changes, and then for less memory in threads."""
        policy = attrs.asdict(self.coalescing).items() - attrs.asdict(PAPERS).items()
        count = len(self.changes(start).keys() - {"coalescing"}) + len(policy)
        return count, self.merge_rounds, self.coalescing.keep, self.threads

    def with_policy(self, **changes: Any) -> "Setting":
        return self._replace(coalescing=attrs.evolve(self.coalescing, **changes))


Move = Callable[[Setting, Report], Iterator[Setting]]  # from the best so far, and its report


@attrs.frozen
class Space:
    """What can make a difference to one program, and has not been fixed by its user."""

    start: Setting
    report: Report  # of the start
    given: Collection[str]  # the keywords of `Job` that the user gave
    grid: Geometry | None  # the largest that the layout cuts
    fullest: int  # the most sites on a node
    report_of: Callable[[Setting], Report | None]  # None unless that has been timed

    @property
    def searched(self) -> list[str]:
        """The names of `Setting`'s fields."""
        report, given = self.report, self.given
        talks = report.multithreading and bool(accesses(report))
        is_free = {
            "nodes": len(self.start.nodes) == 1 and any(self._layouts(self.start, report)),
            "threads": talks and "threads" not in given and not self.start.merge_rounds,
            # Merging would lift a limit on threads that the user has set.
            "merge_rounds": talks and "threads" not in given and "merge_rounds" not in given,
            "coalescing": talks and "coalescing" not in given,
        }
        return [name for name in Setting._fields if is_free[name]]

    def moves(self) -> tuple[list[Move], list[Move]]:
        """Those that range widely, and the small ones that polish what they find."""
        switches = [("coalescing", self._switch(name)) for name in self._switches()]
        wide: list[tuple[str, Move]] = [
            ("coalescing", self._all_switches),
            ("coalescing", self._hops),  # before the threads, as it pays only with many
            ("threads", self._ladder),
            ("merge_rounds", self._merging),
            *switches,
            ("nodes", self._layouts),
            ("coalescing", self._buffers),
        ]
        small: list[tuple[str, Move]] = [
            ("threads", self._nearby_threads),
            ("merge_rounds", self._merging),
            *switches,
            ("coalescing", self._hops),
            ("nodes", self._turned_layouts),
        ]
        free = self.searched
        return [x for name, x in wide if name in free], [x for name, x in small if name in free]

    def _switches(self) -> list[str]:
        reads, writes = self.report.remote_reads, self.report.remote_writes
        return [name for name in SWITCHES if {"combine": writes, "overlap": 1}.get(name, reads)]

    def _all_switches(self, best: Setting, _: Report) -> Iterator[Setting]:
        """Some pay only together."""
        yield best.with_policy(**{name: True for name in self._switches() if name != "distinct"})

    def _switch(self, name: str) -> Move:
        def move(best: Setting, _: Report) -> Iterator[Setting]:
            turned = {name: not getattr(best.coalescing, name)}
            rival = {"distinct": "keep", "keep": "distinct"}.get(
                name
            )  # keep does what distinct does
            yield best.with_policy(**turned, **({rival: False} if rival else {}))

        return move

    def _hops(self, best: Setting, report: Report) -> Iterator[Setting]:
        for hops in best.coalescing.hops + 1, best.coalescing.hops - 1:
            if 1 <= hops <= MOST_HOPS and report.nodes >= 2**hops:
                yield best.with_policy(hops=hops)

    def _buffers(self, best: Setting, report: Report) -> Iterator[Setting]:
        """Smaller transfers can pass each other in the network."""
        half = report.bytes // (2 * report.transfers) if report.transfers else 0
        if half >= _FEWEST_BYTES:
            yield best.with_policy(buffer_bytes=1 << half.bit_length() - 1)

    def _ladder(self, best: Setting, _: Report) -> Iterator[Setting]:
        steps = math.ceil(math.log(self.fullest, _LADDER))
        return self._with_threads(best, [_LADDER**step for step in range(steps + 1)])

    def _nearby_threads(self, best: Setting, _: Report) -> Iterator[Setting]:
        limit = min(best.threads, self.fullest)
        return self._with_threads(best, [] if best.merge_rounds else [-(-limit // 2), 2 * limit])

    def _with_threads(self, best: Setting, limits: list[int]) -> Iterator[Setting]:
        """A limit beyond a node's sites is no limit, and the start's may be such a one."""
        most = max(self.fullest, self.start.threads)
        for limit in limits:
            yield best._replace(threads=limit if limit < self.fullest else most, merge_rounds=False)

    def _merging(self, best: Setting, _: Report) -> Iterator[Setting]:
        yield best._replace(threads=self.start.threads, merge_rounds=not best.merge_rounds)

    def _layouts(self, best: Setting, report: Report) -> Iterator[Setting]:
        """One for each of the best shapes of a node's box, and the best so far turned.

        If the program's reads favour some axes, each shape is turned too.
        """
        for layouts in self._shapes[1 : 1 + _SHAPES]:
            yield (first := best._replace(nodes=layouts[0]))
            if (found := self.report_of(first)) is not None:
                rates = self._per_face(first, found), self._per_face(best, report)
                if not math.isclose(*rates, rel_tol=_LOPSIDED):
                    yield best._replace(nodes=layouts[-1])
        yield from self._turned_layouts(best, report)

    def _per_face(self, setting: Setting, report: Report) -> float:
        assert self.grid is not None
        return accesses(report) / (_cost(self._spelt_out(setting.nodes), self.grid)[1] or 1)

    def _turned_layouts(self, best: Setting, _: Report) -> Iterator[Setting]:
        """The same box along other axes, which meets the machine's network differently."""
        for layouts in self._shapes:
            if self._spelt_out(best.nodes) in layouts:
                known = [self._spelt_out(x.nodes) for x in (best, self.start)]
                picks = dict.fromkeys([layouts[-1], layouts[len(layouts) // 2], layouts[0]])
                for layout in [x for x in picks if x not in known][:2]:
                    yield best._replace(nodes=layout)

    def _spelt_out(self, nodes: Layout) -> Layout:
        assert self.grid is not None
        return nodes if len(nodes) > 1 else factor(nodes[0], self.grid.shape, self.grid.periodic)

    @functools.cached_property
    def _shapes(self) -> list[list[Layout]]:
        """Layouts that cost alike: the start's, and then by their fullest box and its surface."""
        if (grid := self.grid) is None:
            return []
        usual = self._spelt_out(self.start.nodes)
        alike: dict[tuple[int, ...], list[Layout]] = {_cost(usual, grid): []}
        for layout in sorted(
            factorizations(self.report.nodes, len(grid.shape)), key=lambda x: _cost(x, grid)
        ):
            alike.setdefault(_cost(layout, grid), []).append(layout)
        return list(alike.values())


def accesses(report: Report) -> int:
    return report.remote_reads + report.remote_writes


def _cost(layout: Layout, grid: Geometry) -> tuple[int, ...]:
    """The sites of the fullest box, those on its faces, and the number of axes that are cut."""
    box = [-(-extent // nodes) for extent, nodes in zip(grid.shape, layout, strict=True)]
    volume = math.prod(box)
    faces = [
        volume // side * (2 if wraps or nodes > 2 else 1)
        for side, nodes, wraps in zip(box, layout, grid.periodic, strict=True)
        if nodes > 1
    ]
    return volume, sum(faces), len(faces)
