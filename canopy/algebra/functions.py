"""What NumPy's functions do with fields and expressions."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.algebra import operations
from canopy.algebra.operations import OPERATORS
from canopy.algebra.statements import Statements
from canopy.base.errors import CanopyError
from canopy.lattice import values
from canopy.lattice.handles import Field
from canopy.lattice.operand import ONE_OBJECT, Operand
from canopy.task import results

_SYMBOLS = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.matmul: "@",
    np.divide: "/",
    np.floor_divide: "//",
    np.remainder: "%",
    np.power: "**",
    np.negative: "-x",
    np.absolute: "abs",
}
_ELEMENTWISE = "where clip isclose"
# By how many of their first arguments are values. The others, such as axes, become code.
_OF_EACH_VALUE = {
    1: """angle around broadcast_to concatenate diag diagonal expand_dims imag
        matrix_transpose moveaxis nan_to_num ravel real reshape round sinc squeeze stack swapaxes
        trace transpose tril triu linalg.cholesky linalg.det linalg.eigvalsh linalg.inv
        linalg.matrix_power linalg.multi_dot linalg.svdvals linalg.trace""",
    2: "cross kron outer polyval tensordot linalg.solve",
    sys.maxsize: f"einsum {_ELEMENTWISE}",
}
_NEW_FIELDS = {np.zeros_like: 0, np.empty_like: 0, np.ones_like: 1}
_OF_THE_FORM = np.shape, np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast, np.common_type
_INSTEAD = {
    "roll": "Use x.shift(offset), or",
    "dot": "Use np.vdot(x, y) over the lattice, x @ y at each site, or",
    "numpy.fft": "Use canopy.fft(x), or",
}


@functools.cache
def _of_values() -> dict[Any, tuple[str, int]]:
    return {
        operator.attrgetter(name)(np): (f"np.{name}", count)
        for count, names in _OF_EACH_VALUE.items()
        for name in names.split()
    }


def ufunc(
    statements: Statements, ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]
) -> Any:
    name, out = f"np.{ufunc.__name__}", options.pop("out", ())
    if method != "__call__":
        raise _no_rule(f"{name}.{method}", "Use x.sum(), x.max(), x.min(), or")
    if options:
        raise CanopyError(
            f"{name} takes no {next(iter(options))}= with a field.\n"
            "Use .astype(dtype) for a type, and np.where or x[sites] to choose."
        )
    if not all(isinstance(x, Field) for x in out):
        raise CanopyError(
            f"{name} of a field can put its result only into a field.\n"
            "Write `a = a + x`, not `a += x`; or use x.to_numpy()."
        )
    if out and (len(out) > 1 or not any(isinstance(x, Operand) for x in inputs)):
        raise _no_out(name)
    symbol = _SYMBOLS.get(ufunc)
    outputs = [OPERATORS[symbol]] if symbol else operations.of_ufunc(ufunc)
    found, *others = (statements.applied(operation, inputs) for operation in outputs)
    if found is NotImplemented or not (out or others):
        return found
    if others:
        return found, *others
    out[0].assign(found)
    return out[0]


def function(statements: Statements, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if function in _of_values():
        return _of_each_value(statements, *_of_values()[function], args, kwargs)
    if function in _OF_THE_FORM:  # as for any object that has a shape and a dtype
        return np.empty(0).__array_function__(function, (np.ndarray,), args, kwargs)
    name = f"{function.__module__.replace('numpy', 'np', 1)}.{function.__name__}"
    if (rule := _RULES.get(function)) is None:
        raise _no_rule(name, _INSTEAD.get(function.__name__) or _INSTEAD.get(function.__module__))
    takes = _parameters(rule)
    if not 0 < len(args) <= len(takes) or not set(kwargs) <= set(takes[len(args) :]):
        raise CanopyError(f"With a field, only {name}({', '.join(takes)}) works.")
    return rule(statements, *args, **kwargs)


@functools.cache
def _parameters(rule: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(rule).parameters)[1:]


def _of_each_value(
    statements: Statements, name: str, count: int, args: Any, kwargs: dict[str, Any]
) -> Any:
    operands: list[Any] = []
    is_elementwise = name.removeprefix("np.") in _ELEMENTWISE.split()
    if name == "np.where" and (len(args) != 3 or type(args[0]) is bool):
        raise CanopyError(
            f"np.where needs a condition at each site, and two values.\n{ONE_OBJECT}\n"
            "For one truth value at all sites, give np.all(flag)."
        )
    if name == "np.einsum" and not isinstance(args[0], str):
        raise CanopyError('With a field, np.einsum takes its subscripts as text, such as "ij,j".')
    if "out" in kwargs:
        raise _no_out(name)

    def source(value: Any, is_value: bool) -> str:
        if isinstance(value, tuple | list) and _holds_operand(value):
            return operations.sequence(value, [source(item, True) for item in value])
        if isinstance(value, Operand) or (is_value and not isinstance(value, str | None)):
            operands.append(value)
            return f"{{{len(operands) - 1}}}"
        try:
            return operations.literal(value)
        except TypeError:
            raise CanopyError(f"{name} of a field cannot take {value!r}.") from None

    listed = [source(value, n < count) for n, value in enumerate(args)]
    listed += [f"{key}={source(value, is_elementwise)}" for key, value in kwargs.items()]
    return statements.applied(
        operations.call(f"{name}({', '.join(listed)})", is_elementwise), operands
    )


def _holds_operand(value: Any) -> bool:
    is_list = isinstance(value, tuple | list)
    return any(map(_holds_operand, value)) if is_list else isinstance(value, Operand)


def _no_out(name: str) -> CanopyError:
    return CanopyError(f"Leave out= out of {name}, and give what comes to field.assign().")


def _no_rule(name: str, remedy: str | None) -> CanopyError:
    return CanopyError(
        f"{name} does not take a field: a field is not an array.\n"
        f"{remedy or 'Call it in a task, or'} call it on x.to_numpy()."
    )


def _vdot(statements: Statements, x: Any, y: Any) -> Any:
    shapes = [np.shape(x), np.shape(y)]
    if shapes[0] != shapes[1]:
        raise CanopyError(
            f"np.vdot needs values of one shape at each site, not {shapes[0]} and {shapes[1]}.\n"
            "For an array with a value for each site, use grid.from_numpy(array)."
        )
    if isinstance(x, Operand) and isinstance(y, Operand) and np.result_type(x, y).kind in "biu":
        x = x.astype(results.accumulator(np.result_type(x, y), "sum"))  # or each site would wrap
    product = statements.applied(operations.call("np.vdot({0}, {1})"), (x, y))
    return product if product is NotImplemented else statements.total(product)


def _as_type(statements: Statements, x: Operand, dtype: Any) -> Any:
    name = operations.literal(values.numpy_type(dtype))
    return statements.applied(operations.suffix(f".astype({name})"), [x])


def _norm(statements: Statements, x: Operand) -> Any:
    real = x if x.dtype.kind in "fc" else x.astype(float)
    square = statements.applied(operations.call("np.vdot({0}, {0}).real"), [real])
    return statements.total(square) ** 0.5


def _extreme(name: str, reduce: str, of_none: bool | None) -> Callable[..., Any]:
    def rule(statements: Statements, x: Operand) -> Any:
        if x.dtype.kind == "c" and of_none is None:
            raise CanopyError(f"Complex numbers have no {name}. Take that of abs(x).")
        each = statements.applied(operations.call(f"np.{name}({{0}})"), [x])
        found = statements.total(each, reduce=reduce)
        if found is None and of_none is None:
            raise CanopyError(f"A set with no sites has no {name}.")
        return of_none if found is None else found

    return rule


def _filled(value: int) -> Callable[..., Field]:
    def rule(statements: Statements, x: Operand, dtype: Any = None) -> Field:
        field: Field = statements.parts(x)[0].field(x.shape, dtype or x.dtype)
        if value:
            field.assign(field.dtype.type(value))
        return field

    return rule


_RULES: dict[Any, Callable[..., Any]] = {
    np.astype: _as_type,
    np.ndim: lambda statements, x: len(x.shape),
    np.vdot: _vdot,
    np.linalg.norm: _norm,
    np.sum: lambda statements, x, axis=None: statements.sum(x, axis, None, False),
    np.mean: lambda statements, x, axis=None: statements.sum(x, axis, None, True),
    np.copy: lambda statements, x: statements.copy(x),
    **dict.fromkeys([np.max, np.amax], _extreme("max", "max", None)),
    **dict.fromkeys([np.min, np.amin], _extreme("min", "min", None)),
    np.any: _extreme("any", "max", False),
    np.all: _extreme("all", "min", True),
    **{function: _filled(value) for function, value in _NEW_FIELDS.items()},
}
