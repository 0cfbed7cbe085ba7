"""The shape and the type of one site's value."""

import functools
from typing import Any

import attrs
import numpy as np

from canopy.lattice import values


@attrs.frozen(eq=False)
class Form:
    """Equal forms are one object. A Python number has its `kind`, as it promotes no array."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    kind: type | None = None

    def sample(self) -> Any:
        """A value on which NumPy can show what it would give. No matrix of it is singular."""
        if self.kind is not None:
            return self.kind(1)
        if len(self.shape) < 2:
            return np.ones(self.shape, self.dtype)[()]
        return np.broadcast_to(np.eye(*self.shape[-2:], dtype=self.dtype), self.shape)

    def __str__(self) -> str:
        name = self.dtype if self.kind is None else self.kind.__name__
        return f"{name} of shape {self.shape}" if self.shape else f"a single {name}"


OF_NUMBERS: dict[Any, Form] = {
    kind: Form((), np.dtype(kind), kind) for kind in (int, float, complex)
}


@functools.cache
def form(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Form:
    return Form(shape, dtype)


def form_of(value: Any) -> Form:
    if type(value) in OF_NUMBERS:
        return OF_NUMBERS[type(value)]
    array = values.numbers(value, "An expression's value")
    return form(array.shape, array.dtype)
