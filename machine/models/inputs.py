"""Check what a model is given, and fill in the rest."""

import math
import numbers
import os
from typing import Any, TypeVar

from ..errors import CanopyError
from ..spec.machine import Machine
from ..spec.values import MAX_COUNT

T = TypeVar("T")

MachineLike = str | os.PathLike[str] | Machine
Result = dict[str, Any]


def loaded(machine: MachineLike) -> Machine:
    return machine if isinstance(machine, Machine) else Machine.load(machine)


def given_or(given: T | None, default: T) -> T:
    return default if given is None else given


def check_counts(**values: Any) -> None:
    for name, value in values.items():
        if not (_is_number(value) and 1 <= value <= MAX_COUNT and value == int(value)):
            raise CanopyError(f"{name} must be a whole number from 1 to 2**53, not {value!r}.")


def check_amounts(**values: Any) -> None:
    """None passes, here and below."""
    for name, value in values.items():
        if value is not None and not (_is_number(value) and 0 <= value < math.inf):
            raise CanopyError(f"{name} must be a finite number, 0 or more, not {value!r}.")


def check_positive(**values: Any) -> None:
    for name, value in values.items():
        if value is not None and not (_is_number(value) and 0 < value < math.inf):
            raise CanopyError(f"{name} must be a finite number above 0, not {value!r}.")


def check_rates(**values: Any) -> None:
    for name, value in values.items():
        if value is not None and not (_is_number(value) and value > 0):
            raise CanopyError(f"{name} must be above 0, or inf for no limit, not {value!r}.")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
