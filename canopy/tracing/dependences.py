"""Find the replies that each access needs: for its address, its value, or to be made at all."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from canopy.ir.graph import Graph
from canopy.ir.operations import Load, Refs
from canopy.ir.program import Address, Computed, FieldType, Shift, fixed_part
from canopy.task.demands import Access, Step, sends_address
from canopy.tracing.executor import Effects
from canopy.tracing.tracer import Path

_Call = tuple[bool, Access, int]  # whether it writes, and how often its path has made it before
_Source = tuple[int, int, int]  # of a reply: its address, a field's slot and a component


class Dependences:
    """The accesses of a task's paths, each with the earlier reads that it cannot do without.

    A read does not depend on an `if` whose two outcomes both lead to it. A path without `effects`
    raises, and so has no say.
    """

    def __init__(
        self,
        graph: Graph,
        fields: tuple[FieldType, ...],
        addresses: list[Address],
        paths: list[Path],
        effects: dict[int, Effects],
        computes_offsets: bool,
    ) -> None:
        self._graph, self._fields, self._addresses = graph, fields, addresses
        self._paths, self._effects = paths, effects
        makers = defaultdict(set)
        for number, one in effects.items():
            for call in _calls(one.steps):
                makers[call].add(number)
        deciding = functools.cache(self._deciding)
        self._conditions = {call: deciding(frozenset(x)) for call, x in makers.items()}
        self._sources: dict[Refs, set[_Source]] = {}
        self._computes_offsets = computes_offsets

    def steps(self, number: int) -> tuple[Step, ...]:
        """Those of one path, with what each access needs and whether its address is sent."""
        effects, steps = self._effects[number], []
        calls = enumerate(_calls(effects.steps))
        sent = (change.values for change in effects.changes if change.address is not None)
        # The positions of the reads that may bring each, up to the first that is sure to.
        replies: dict[_Source, list[int]] = defaultdict(list)
        sure: set[_Source] = set()
        for writes, accesses in effects.steps:
            made = dict(itertools.islice(calls, len(accesses)))
            values = next(sent) if writes and accesses[0].nbytes else ()
            steps.append(
                Step(writes, tuple(self._marked(x, values, replies) for x in made.values()))
            )
            for position, (_, access, _) in () if writes else made.items():
                fixed = fixed_part(self._addresses[access.address])
                loaded = access.address if fixed is None else self._addresses.index(fixed)
                sources = {(loaded, access.part.slot, x) for x in access.part.components} - sure
                for source in sources:
                    replies[source].append(position)
                sure |= sources if loaded == access.address else set()
        return tuple(steps)

    def _marked(self, call: _Call, values: Refs, replies: dict[_Source, list[int]]) -> Access:
        access = call[1]
        address, refs = self._addresses[access.address], [*values, *self._conditions[call]]
        fixed = fixed_part(address)
        if isinstance(address, Computed):
            refs.append(address.ref)
        needed = self._sources_of(tuple(refs)) if replies else ()
        return access._replace(
            sends_address=sends_address(
                fixed is None, type(fixed) is Shift, self._computes_offsets
            ),
            after=tuple(sorted({n for x in needed for n in replies.get(x, ())})),
        )

    def _sources_of(self, refs: Refs) -> set[_Source]:
        if refs not in self._sources:
            self._sources[refs] = {
                (op.address, op.slot, op.number // self._fields[op.slot].parts)
                for op in map(self._graph.ops.__getitem__, self._graph.live(refs))
                if type(op) is Load and op.address is not None
            }
        return self._sources[refs]

    def _deciding(self, makers: frozenset[int]) -> set[int]:
        """The conditions that decide whether a site follows one of these paths."""
        leaves, found = iter(enumerate(self._paths)), set()

        def subtree(number: int, path: Path, depth: int) -> Any:
            if depth == len(path.decisions):
                return number in makers if number in self._effects else None
            yes, no = subtree(number, path, depth + 1), subtree(*next(leaves), depth + 1)
            if yes is None or no is None or yes == no:
                return no if yes is None else yes
            found.add(path.decisions[depth][0])
            return path.decisions[depth][0], yes, no

        subtree(*next(leaves), 0)
        return found


def _calls(steps: list[Step]) -> Iterator[_Call]:
    before: Counter[tuple[bool, Access]] = Counter()
    for writes, accesses in steps:
        for access in accesses:
            yield writes, access, before[writes, access]
            before[writes, access] += 1
