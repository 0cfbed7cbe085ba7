"""The structure of an expression, apart from the fields and the numbers that are its *leaves*."""

import enum
import functools
from typing import Any

import attrs
import numpy as np

from canopy.algebra import operations
from canopy.algebra.forms import OF_NUMBERS, Form, form
from canopy.algebra.operations import OPERATORS, Operation

_MOST_KEPT = 1 << 14


class Source(enum.Enum):
    """Where a term that has no operands finds its value."""

    FIELD = enum.auto()
    PARAMETER = enum.auto()
    COORDS = enum.auto()


Shift = tuple[int, ...]
Positions = tuple[int, ...] | range


@attrs.frozen(eq=False)
class Term:
    """One step and all that leads to it. Each operand comes with its leaves' positions among these.

    Equal terms are one object, as a rule, so that a statement is known again by one lookup.
    """

    operation: Operation | Source | Shift
    form: Form
    leaves: int = 0
    operands: tuple[tuple["Term", Positions], ...] = ()


@functools.cache
def leaf(source: Source, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Term:
    return Term(source, form(shape, dtype), int(source is not Source.COORDS))


NUMBERS = {kind: Term(Source.PARAMETER, x, 1) for kind, x in OF_NUMBERS.items()}


@functools.lru_cache(maxsize=1024)
def built_in(operation: Operation, its_form: Form) -> Term:
    return Term(operation, its_form)


class _Terms(dict[tuple[Any, ...], Term]):
    """By an operation or a shift, followed by its operands.

    An operand that shares leaves with an earlier one has its leaves' positions in front of it.
    """

    def __missing__(self, key: tuple[Any, ...]) -> Term:
        operation, operands, count = key[0], [], 0
        for before, term in zip((None, *key[1:]), key[1:], strict=False):
            if isinstance(term, Term):
                own = before if isinstance(before, tuple) else range(count, count + term.leaves)
                operands.append((term, own))
                count = max(count, 1 + max(own, default=-1))
        if len(self) >= _MOST_KEPT:
            self.clear()
        return self.setdefault(key, _made(operation, count, operands))


TERMS = _Terms()


def _made(operation: Operation | Shift, count: int, operands: list[tuple[Term, Positions]]) -> Term:
    if isinstance(operation, tuple) or operation is operations.PAIR:
        return Term(operation, operands[-1][0].form, count, tuple(operands))
    found = operations.result(operation, *(term.form for term, _ in operands))
    first, positions = operands[0]
    if found.kind is not None:  # Python's complex takes a float64 for one of Python's floats
        operands[0] = TERMS[operations.AS_COMPLEX, first], positions
        return _made(operation, count, operands)
    is_zero = operation is OPERATORS["+"] and first.operation is operations.number("0")
    if is_zero and found is operands[1][0].form:  # as the builtin `sum` begins
        return operands[1][0]
    return Term(operation, found, count, tuple(operands))
