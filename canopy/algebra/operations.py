"""What an expression does at one site, as a piece of Python."""

import functools
import hashlib
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.algebra.forms import Form, form_of
from canopy.base.errors import CanopyError
from canopy.tracing.history import MAX_FOLDED_ARRAY

# How tightly Python binds each: an operand that binds less tightly needs brackets.
ANY, COMPARISON, SIGN, POWER, ATOM = 0, 1, 8, 9, 10
_LEVELS = "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* @ / // %"

_SIMPLE_NUMBERS = {0, 0.5, 1, 2}

_foreign = itertools.count(1)  # two ufuncs that are not NumPy's may have one name


class Text(NamedTuple):
    """Python source, and how tightly it binds."""

    source: str
    level: int = ATOM


@attrs.frozen(eq=False)
class Operation:
    """A `template` with a place for each operand, which must bind as tightly as `needs` says.

    Equal operations are one object, as a rule. `names` are what it uses beside `np` and `site`.
    """

    template: str
    level: int = ATOM
    needs: tuple[int, ...] = ()
    names: dict[str, Any] = attrs.Factory(dict)
    is_elementwise: bool = False

    def text(self, operands: Sequence[Text]) -> Text:
        needs = self.needs or [ANY] * len(operands)
        pairs = zip(operands, needs, strict=True)
        sources = (x.source if x.level >= level else f"({x.source})" for x, level in pairs)
        return Text(self.template.format(*sources), self.level)


@functools.lru_cache(maxsize=4096)
def result(operation: Operation, *forms: Form) -> Form:
    """NumPy says what comes of such operands, or why nothing does."""
    samples = {"xyz"[n] if n < 3 else f"x{n + 1}": form.sample() for n, form in enumerate(forms)}
    source = operation.text(list(map(Text, samples))).source
    try:
        with np.errstate(all="ignore"):
            return form_of(eval(source, {"np": np, **operation.names, **samples}))
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        given = " and ".join(f"{name} is {x}" for name, x in zip(samples, forms, strict=True))
        raise CanopyError(
            f"{source} does not work where, at each site, {given}.\n"
            f"NumPy says: {str(error).strip()}"
        ) from None


def _binary(symbol: str, level: int) -> Operation:
    needs = level + (level == COMPARISON), level + 1
    return Operation(f"{{0}} {symbol} {{1}}", level, needs, is_elementwise=symbol != "@")


@functools.lru_cache(maxsize=1024)
def suffix(source: str) -> Operation:
    """An index, an attribute or a method."""
    return Operation("{0}" + source, ATOM, (ATOM,))


OPERATORS = {
    **{x: _binary(x, level) for level, row in enumerate(_LEVELS, COMPARISON) for x in row.split()},
    "**": Operation("{0} ** {1}", POWER, (ATOM, SIGN), is_elementwise=True),
    **{f"{x}x": Operation(x + "{0}", SIGN, (SIGN,)) for x in "-+~"},
    **{x: suffix(x) for x in (".real", ".imag", ".T", ".mT", ".conj()")},
    "abs": Operation("abs({0})"),
}
PAIR = Operation("{0}, {1}")  # a field, and the value that it is to take
AS_COMPLEX = Operation("np.complex128({0})")


@functools.lru_cache(maxsize=1024)
def call(template: str, is_elementwise: bool = False) -> Operation:
    return Operation(template, is_elementwise=is_elementwise)


@functools.lru_cache(maxsize=1024)
def of_ufunc(ufunc: np.ufunc) -> list[Operation]:
    """One for each of its outputs."""
    places = ", ".join(f"{{{n}}}" for n in range(ufunc.nin))
    name, names = f"np.{ufunc.__name__}", {}
    if getattr(np, ufunc.__name__, None) is not ufunc:
        name = f"f{next(_foreign)}_{''.join(filter(str.isalnum, ufunc.__name__))}"
        names[name] = ufunc
    picks = [f"[{n}]" for n in range(ufunc.nout)] if ufunc.nout > 1 else [""]
    is_elementwise = ufunc.signature is None
    return [Operation(f"{name}({places}){x}", ATOM, (), names, is_elementwise) for x in picks]


@functools.cache
def number(source: str) -> Operation:
    """A number that is built into the code."""
    return Operation(source, SIGN if source.startswith("-") else ATOM)


def built_in(array: NDArray[Any]) -> Operation | None:
    """One that is like a gamma matrix or a projector is worth a kernel of its own."""
    may_be = array.ndim > 1 and array.size <= MAX_FOLDED_ARRAY
    return _if_simple(array.shape, array.dtype, array.tobytes()) if may_be else None


@functools.lru_cache(maxsize=1024)
def _if_simple(shape: tuple[int, ...], dtype: np.dtype[Any], data: bytes) -> Operation | None:
    array = np.frombuffer(data, dtype).reshape(shape)
    sizes = abs(np.frombuffer(data, array.real.dtype)).tolist()
    if 2 * sizes.count(0) < len(sizes) or not _SIMPLE_NUMBERS.issuperset(sizes):
        return None
    name = "M_" + hashlib.sha256(repr((shape, dtype, data)).encode()).hexdigest()[:12]
    return Operation(name, names={name: array})


def literal(value: Any) -> str:
    """The source of an axis, a shape, a type, an index or a subscript, as a template has it."""
    if value is None or isinstance(value, bool | np.bool_):
        return str(value)
    if value is ...:
        return "..."
    if isinstance(value, float):
        return f"float('{value}')"
    if isinstance(value, str):
        return repr(str(value)).replace("{", "{{").replace("}", "}}")
    if isinstance(value, np.dtype | type):
        return repr(np.dtype(value).name)
    if isinstance(value, slice):
        return f"slice({', '.join(map(literal, (value.start, value.stop, value.step)))})"
    if isinstance(value, np.ndarray):
        return literal(value.tolist())
    if isinstance(value, tuple | list):
        return sequence(value, list(map(literal, value)))
    return str(operator.index(value))


def sequence(like: Any, items: list[str]) -> str:
    listed = ", ".join(items)
    return f"[{listed}]" if isinstance(like, list) else f"({listed}{',' * (len(items) == 1)})"
