"""What a function's bytecode shows that it does, where no stand-in could see it."""

import dis
import functools
import inspect
import itertools
import types
from collections.abc import Iterator

from canopy.tracing.signals import place

_GLOBAL_STORES, _CELL_STORES = ("STORE_GLOBAL", "DELETE_GLOBAL"), ("STORE_DEREF", "DELETE_DEREF")


def stores_outside(code: types.CodeType, outer: set[str]) -> Iterator[tuple[str, str]]:
    """The globals and the variables of `outer` that `code` assigns to, each with the place."""
    for step in _instructions(code, *_GLOBAL_STORES, *_CELL_STORES * bool(outer)):
        if step.opname in _GLOBAL_STORES or (step.opname in _CELL_STORES and step.argval in outer):
            line = step.positions.lineno if step.positions else None
            yield step.argval, place(code, line or code.co_firstlineno)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from stores_outside(inner, outer & set(inner.co_freevars))


@functools.lru_cache(maxsize=512)
def attributes_named(code: types.CodeType) -> frozenset[str]:
    """And the globals."""
    inner = map(attributes_named, filter(inspect.iscode, code.co_consts))
    return frozenset(code.co_names).union(*inner)


@functools.lru_cache(maxsize=512)
def identities_tested(code: types.CodeType) -> frozenset[str]:
    """What stands on the right of each `is`: a "constant" number, a "name", or else a "value"."""
    found = set().union(*map(identities_tested, filter(inspect.iscode, code.co_consts)))
    for before, step in itertools.pairwise(_instructions(code, "IS_OP")):
        is_constant = before.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
        if step.opname != "IS_OP" or (is_constant and before.argval in (None, ...)):
            continue
        if is_constant and not isinstance(before.argval, bool):
            found.add("constant")
        else:
            is_named = before.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_DEREF")
            found.add("name" if is_named else "value")
    return frozenset(found)


@functools.lru_cache(maxsize=512)
def matches_classes(code: types.CodeType) -> bool:
    inner = map(matches_classes, filter(inspect.iscode, code.co_consts))
    return bool(_instructions(code, "MATCH_CLASS")) or any(inner)


def _instructions(code: types.CodeType, *sought: str) -> list[dis.Instruction]:
    """All of them, or none if none is among those `sought`: decoding is slow."""
    is_there = any(dis.opmap[name] in code.co_code[::2] for name in sought)
    return list(dis.get_instructions(code)) if is_there else []
