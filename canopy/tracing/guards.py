"""Straight-line Python that re-reads what a trace read, and tells whether the trace still holds."""

import itertools
import re
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from canopy.ir.inputs import Inputs

Guard = Callable[[Any, tuple[Any, ...], dict[str, Any]], Inputs | None]

_NAME = re.compile(r"\bv\d+\b")
_FEW = 5  # objects, whose pairs are quicker to compare than a set is to make
_SCALARS = (int, float, complex, np.generic, str)


class Script(NamedTuple):
    """A guard's code, and the values of the constants in it.

    In another process the `compared` ones are not known at first. So where the first comparison
    with one fails, the code asks `adopt(name, value)` whether that value is to be the constant. At
    its end it hands `note`, if there is one, the numbers of which the trace has asked the history.
    """

    code: types.CodeType
    constants: dict[str, Any]  # in the order of their first use
    compared: set[str]
    numbers: list[tuple[str, bool]]  # each one's label, and whether it had changed
    is_portable: bool  # whether it tells all that another process would have to know

    def guard(self) -> Guard:
        return guard_of(self.code, dict(self.constants))


def guard_of(
    code: types.CodeType,
    namespace: dict[str, Any],
    adopt: Callable[[str, Any], bool] = lambda name, value: False,
    note: Callable[..., None] | None = None,
) -> Guard:
    namespace.update(Inputs=Inputs, make=tuple.__new__, adopt=adopt, note=note)
    return types.FunctionType(code, namespace)


class Guards:
    """Gathers the checks under which a trace holds, and makes one `Script` of them.

    Expressions may use `task`, `args`, `kwargs`, and the names that the methods return.
    """

    def __init__(self) -> None:
        self.is_portable = True
        self._lines: dict[str, str] = {}
        self._constants: dict[str, Any] = {}
        self._names: dict[Any, str] = {}
        self._compared: set[str] = set()
        self._numbers: dict[str, tuple[str, bool]] = {}

    def constant(self, value: Any) -> str:
        """Equal scalars share a name, so that each path through a task finds the same lines."""
        key = (type(value), repr(value)) if isinstance(value, _SCALARS) else id(value)
        name = self._names.setdefault(key, f"c{len(self._names)}")
        self._constants[name] = value
        return name

    def let(self, expression: str) -> str:
        name = f"v{len(self._lines)}"
        return self._lines.setdefault(expression, f"{name} = {expression}").partition(" ")[0]

    def check(self, condition: str) -> None:
        self._lines.setdefault(f"?{condition}", f"if not ({condition}): return None")

    def same_type(self, name: str, value: Any) -> None:
        self.same_object(f"type({name})", type(value))

    def same_object(self, name: str, value: Any) -> None:
        self._compare(name, "is", value)

    def equal(self, name: str, value: Any) -> None:
        if isinstance(value, (*_SCALARS, bytes)):
            self.check(f"{name} == {self.constant(value)}")
        else:
            self._compare(name, "==", value)

    def same_number(self, name: str, value: Any) -> None:
        """`==` would tell a NaN from itself, and not 0.0 from -0.0."""
        if isinstance(value, float | complex | np.inexact) and (
            value.real == 0 or np.isnan(value) or (np.iscomplexobj(value) and value.imag == 0)
        ):
            self.equal(f"repr(complex({name}))", repr(complex(value)))
        else:
            self.equal(name, value)

    def same_literal(self, name: str, value: Any) -> None:
        """For what is known to be equal: `==` takes 1.0 and True for 1."""
        if isinstance(value, int):
            self.same_type(name, value)
        else:
            self.equal(f"repr({name})", repr(value))

    def all_different(self, names: list[str]) -> None:
        if len(names) <= _FEW:
            for first, second in itertools.combinations(names, 2):
                self.check(f"{first} is not {second}")
        else:
            self.check(f"len({{{', '.join(f'id({name})' for name in names)}}}) == {len(names)}")

    def asked_history(self, name: str, label: str, has_changed: bool) -> None:
        self._numbers[name] = label, has_changed

    def derive_from(self, expressions: Iterable[str], names: set[str]) -> bool:
        """Whether any of the expressions is worked out from one of these variables."""
        reached = set(names)
        for expression, line in self._lines.items() if names else ():
            if not expression.startswith("?") and reached.intersection(_NAME.findall(expression)):
                reached.add(line.partition(" ")[0])
        return any(reached.intersection(_NAME.findall(x)) for x in expressions)

    def script(self, *inputs: list[str]) -> Script:
        """Of a function that gives the `Inputs` named by these lists, or None if a guard fails."""
        groups = ", ".join(f"({''.join(f'{name}, ' for name in names)})" for names in inputs)
        lines = [*self._lines.values()]
        if self._numbers:
            lines.append(f"if note: note({', '.join(self._numbers)})")
        body, defined = "".join(f"  {line}\n" for line in lines), dict[str, Any]()
        exec(
            f"def guard(task, args, kwargs):\n try:\n{body}  return make(Inputs, ({groups}))\n"
            " except Exception:\n  return None",
            defined,
        )
        code, numbers = defined.pop("guard").__code__, [*self._numbers.values()]
        return Script(code, self._constants, self._compared, numbers, self.is_portable)

    def _compare(self, name: str, how: str, value: Any) -> None:
        known, constant = len(self._constants), self.constant(value)
        condition = f"{name} {how} {constant}"
        if len(self._constants) > known:
            self._compared.add(constant)
            line = f"if not ({condition} or adopt({constant!r}, {name})): return None"
            self._lines[f"?{condition}"] = line
        self.check(condition)


class Slot:
    """The place of a parameter among the arguments of a call that a guard makes."""

    def __init__(self, position: int) -> None:
        self.position = position
