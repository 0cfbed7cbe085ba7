"""Straight-line Python that re-reads what a trace read, and tells whether the trace still holds."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from canopy.ir.inputs import Inputs

Guard = Callable[[Any, tuple[Any, ...], dict[str, Any]], Inputs | None]

_NAME = re.compile(r"\bv\d+\b")


class Guards:
    """Gathers the checks under which a trace holds, and builds one function of them.

    Expressions may use `task`, `args`, `kwargs`, and the names that the methods return.
    """

    def __init__(self) -> None:
        self._lines: dict[str, str] = {}
        self._constants: dict[str, Any] = {"Inputs": Inputs, "make": tuple.__new__}
        self._names: dict[Any, str] = {}

    def constant(self, value: Any) -> str:
        """Equal scalars share a name, so that each path through a task finds the same lines."""
        is_scalar = isinstance(value, int | float | complex | np.generic | str)
        key = (type(value), repr(value)) if is_scalar else id(value)
        name = self._names.setdefault(key, f"c{len(self._names)}")
        self._constants[name] = value
        return name

    def let(self, expression: str) -> str:
        name = f"v{len(self._lines)}"
        return self._lines.setdefault(expression, f"{name} = {expression}").partition(" ")[0]

    def check(self, condition: str) -> None:
        self._lines.setdefault(f"?{condition}", f"if not ({condition}): return None")

    def same_type(self, name: str, value: Any) -> None:
        self.check(f"type({name}) is {self.constant(type(value))}")

    def same_object(self, name: str, value: Any) -> None:
        self.check(f"{name} is {self.constant(value)}")

    def equal(self, name: str, value: Any) -> None:
        self.check(f"{name} == {self.constant(value)}")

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
        if len(names) > 1:
            self.check(f"len({{{', '.join(f'id({name})' for name in names)}}}) == {len(names)}")

    def derive_from(self, expressions: Iterable[str], names: set[str]) -> bool:
        """Whether any of the expressions is worked out from one of these variables."""
        reached = set(names)
        for expression, line in self._lines.items() if names else ():
            if not expression.startswith("?") and reached.intersection(_NAME.findall(expression)):
                reached.add(line.partition(" ")[0])
        return any(reached.intersection(_NAME.findall(x)) for x in expressions)

    def build(self, *inputs: list[str]) -> Guard:
        """A function that gives the `Inputs` named by these lists, or None if a guard fails."""
        groups = ", ".join(f"({''.join(f'{name}, ' for name in names)})" for names in inputs)
        body = "".join(f"  {line}\n" for line in self._lines.values())
        namespace = dict(self._constants)
        exec(
            f"def guard(task, args, kwargs):\n try:\n{body}  return make(Inputs, ({groups}))\n"
            " except Exception:\n  return None",
            namespace,
        )
        guard: Guard = namespace["guard"]
        return guard
