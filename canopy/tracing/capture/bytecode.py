"""What a function's bytecode shows that it does, where no stand-in could see it."""

import dis
import functools
import inspect
import itertools
import types
from collections.abc import Iterator

from canopy.tracing.signals import place

_GLOBAL_STORES, _CELL_STORES = ("STORE_GLOBAL", "DELETE_GLOBAL"), ("STORE_DEREF", "DELETE_DEREF")
_IN_EQUALITY = ("__class__", ("self", "other"))  # what the `__eq__` of a dataclass compares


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
def identities_tested(code: types.CodeType, outer: tuple[str, ...]) -> frozenset[str]:
    """What stands on the right of each `is`, apart from None.

    That is a "truth" value, a "constant" number, a "name" from the globals or `outer`, or else any
    "value". "class" tells that the class of a number may be among what it compares.
    """
    inner = filter(inspect.iscode, code.co_consts)
    found = set().union(*(identities_tested(one, outer) for one in inner))
    steps = _instructions(code, "IS_OP")
    for position, step in enumerate(steps):
        if step.opname == "IS_OP" and (operand := _last_operand(steps[:position], outer)):
            found.add(operand)
    if found and any(_gets_a_class(*pair) for pair in itertools.pairwise(steps)):
        found.add("class")
    return frozenset(found)


def _last_operand(steps: list[dis.Instruction], outer: tuple[str, ...]) -> str | None:
    last = steps[-1]
    if last.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
        if last.argval in (None, ...):
            return None
        return "truth" if isinstance(last.argval, bool) else "constant"
    root = next(step for step in reversed(steps) if step.opname != "LOAD_ATTR")
    is_outer = root.opname == "LOAD_DEREF" and root.argval in outer
    is_named = is_outer or root.opname == "LOAD_GLOBAL" or last.argval in _IN_EQUALITY
    return "name" if is_named else "value"


def _gets_a_class(owner: dis.Instruction, step: dis.Instruction) -> bool:
    """Other than in the `__eq__` of a dataclass."""
    if step.opname != "LOAD_ATTR":
        return False
    if step.argval == "__class__":
        return owner.argval not in ("self", "other")
    return (owner.argval, step.argval) == ("dtype", "type")


def first_place(code: types.CodeType, sought: str) -> str:
    """Where `code`, or a function in it, has an instruction of that name, or on that name."""
    for step in dis.get_instructions(code):
        is_named = step.opcode in dis.hasname and step.argval == sought
        if (is_named or step.opname == sought) and step.positions and step.positions.lineno:
            return place(code, step.positions.lineno)
    inner = (first_place(one, sought) for one in filter(inspect.iscode, code.co_consts))
    return next(filter(None, inner), "")


@functools.lru_cache(maxsize=2048)
def has(code: types.CodeType, instruction: str) -> bool:
    inner = (has(one, instruction) for one in filter(inspect.iscode, code.co_consts))
    return dis.opmap[instruction] in code.co_code[::2] or any(inner)


def _instructions(code: types.CodeType, *sought: str) -> list[dis.Instruction]:
    """All of them, or none if none is among those `sought`: decoding is slow."""
    is_there = any(has(code, name) for name in sought)
    return list(dis.get_instructions(code)) if is_there else []
