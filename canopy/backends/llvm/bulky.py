"""Draws, and functions such as `log`: operations that take tens of instructions each.

Those wait for each other in one long chain. A core sees too few instructions at once to overlap
two such chains by itself, so the code interleaves them.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence

from canopy.backends.llvm import arithmetic, vector_math
from canopy.backends.llvm.arithmetic import Word
from canopy.backends.llvm.builder import Function
from canopy.ir import operations as ir
from canopy.task import random

NAMES = {"uniform", "hypot", *vector_math.FUNCTIONS}
ABREAST = 4  # of one family; more would not stay in registers

_MAX_INLINE = 160  # bulky operations; LLVM takes seconds over more
_MANY = 16  # bulky operations that take LLVM a noticeable time
_DILUTED = 32  # operations for each bulky one, among which a call costs only a few percent
_LENGTHS = dict.fromkeys(NAMES, 30) | {"uniform": 70}
_LENGTHS |= dict.fromkeys(("const", "load", "refined", "pick", "carried", "outcome"), 0)

Block = tuple[Word, ...]


def are_shared(ops: Iterable[ir.Operation], is_patient: bool) -> bool:
    """Whether bulky operations are to be calls, which are quicker to compile and slower to run."""
    names = [op.name for op in ops]
    bulky, size = sum(name in NAMES for name in names), len(names) + names.count("fma")
    return bulky > _MAX_INLINE or (not is_patient and _MANY < bulky < size / _DILUTED)


def length_of(op: ir.Operation) -> int:
    """Roughly the instructions that compute, if it is written out."""
    shares_its_block = type(op) is ir.Draw and op.half
    return 1 if shares_its_block else _LENGTHS.get(op.name, 1)


class Stream:
    """A kernel's random numbers. Making it emits what all draws share, such as the rounds' keys.

    Draws go abreast. `counts` has the value of each one's argument, by its ref.
    """

    def __init__(self, code: Function, seed: str, epoch: str) -> None:
        self._code, self._words = code, (seed, epoch)
        key, self._epoch = (Word(code, code.splat("i64", x)) for x in self._words)
        self._keys = random.round_keys(random.key_of(key))

    def written_out(
        self, ops: Sequence[ir.Draw], site: str, counts: Mapping[int, str], blocks: dict[int, Block]
    ) -> list[str]:
        """`blocks` has those that are at hand, by the same refs, and gets the new ones."""
        code, new = self._code, [ref for ref in counts if ref not in blocks]
        index = Word(code, site)
        counters = [random.counter_of(self._epoch, index, Word(code, counts[x])) for x in new]
        pieces = (functools.partial(random.rounds, x, self._keys) for x in counters)
        blocks.update(zip(new, code.abreast(pieces), strict=True))
        return code.abreast(
            functools.partial(arithmetic.uniform, code, blocks[op.args[0]], op.half, op.dtype)
            for op in ops
        )

    def called(self, ops: Sequence[ir.Draw], site: str, counts: Mapping[int, str]) -> list[str]:
        """By a function that the module holds once for each such group."""
        code, kinds = self._code, [self._code.vector(op.dtype) for op in ops]
        group = f"{{{', '.join(kinds)}}}"

        def build(body: Function, seed: str, epoch: str, site: str, *own: str) -> str:
            stream, result = Stream(body, seed, epoch), "poison"
            values = stream.written_out(ops, site, dict(zip(counts, own, strict=True)), {})
            for n, (kind, value) in enumerate(zip(kinds, values, strict=True)):
                result = body.let(f"insertvalue {group} {result}, {kind} {value}, {n}")
            return result

        forms = (f"{[*counts].index(x.args[0])}.{x.half}.{code.suffix(x.dtype)}" for x in ops)
        args = [("i64", x) for x in self._words]
        args += [(code.vector("i64"), x) for x in (site, *counts.values())]
        drawn = code.call_shared(".".join(["uniform", *forms]), group, build, *args)
        return [code.let(f"extractvalue {group} {drawn}, {n}") for n in range(len(ops))]
