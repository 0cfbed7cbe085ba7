"""Refuse a machine that is so slow that its emulated times do not fit in a float."""

import contextlib
import functools
import math
from collections.abc import Iterator

import numpy as np

from ..errors import CanopyError
from ..spec.machine import Machine
from ..spec.parameter import Parameter

_ABSURD = 100  # orders of magnitude; with no value beyond them, an overflow has another cause


def checked(seconds: float) -> float:
    """For use within `refusing_overflow`."""
    if not math.isfinite(seconds):
        raise OverflowError
    return seconds


@contextlib.contextmanager
def refusing_overflow(machine: Machine) -> Iterator[None]:
    """It leaves a sound machine's warnings and errors as they are, since those tell of a bug."""
    if (absurd := _absurd_value(machine)) is None:
        yield
        return
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            yield
    except OverflowError:
        key, value, unit, *_ = absurd
        raise CanopyError(
            f"An emulated time on {machine.name} is too long for a float, as {key} is "
            f"{value}{f' {unit}' * bool(unit)}.\nGive it a value that real hardware could have."
        ) from None


@functools.lru_cache(maxsize=16)
def _absurd_value(machine: Machine) -> Parameter | None:
    slowest = max(machine.parameters(), key=_slowness)
    return slowest if _slowness(slowest) >= _ABSURD else None


def _slowness(parameter: Parameter) -> float:
    """By how many orders of magnitude the value may stretch a time."""
    values = parameter.value if isinstance(parameter.value, tuple) else [parameter.value]
    orders = [math.log10(x) for x in values if isinstance(x, float) and 0 < x < math.inf]
    if parameter.unit.endswith("/s"):
        return -min(orders, default=0.0)
    return max(orders if parameter.unit else map(abs, orders), default=0.0)
