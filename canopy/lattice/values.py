"""What may be stored in a field, and how whole-grid arguments are taken."""

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from canopy.base.errors import CanopyError
from canopy.base.unknown import Unknown
from canopy.lattice.box import Box

WholeGrid = ArrayLike | Callable[..., Any]

SLAB_NUMBERS = 1 << 19  # bounds the temporaries of a copy in or out

_RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_KIND = ("bool", "integer", "real", "complex")
_REMEDY = ("", "Compare it with 0", "Round it and convert it to int", "Take .real or abs()")


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in _RANK


def numpy_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        return np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError) as error:
        raise CanopyError(f"dtype={dtype!r} is not a NumPy type.") from error


def numbers(value: Any, what: str) -> NDArray[Any]:
    """Return `value` as an array of numbers."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise CanopyError(f"{what} is ragged: its parts have different shapes.") from error
    if not is_numeric(array.dtype):
        if isinstance(value, int):
            raise CanopyError(f"{what} is an int that does not fit in 64 bits. Use float().")
        if array.dtype == object and any(map(inspect.iscoroutine, array.flat)):
            raise CanopyError(f"{what} holds a call of an async function that was not awaited.")
        held = type(value).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise CanopyError(f"{what} must be bool, integer, real or complex, not {held}.")
    return array


def sample_of(value: Any, predict: bool) -> Any:
    """In a prediction only the shape and the type of what goes into a field matter."""
    return value.sample if predict and isinstance(value, Unknown) else value


def check_kind(source: np.dtype[Any], target: np.dtype[Any], what: str) -> None:
    """A value may narrow within its kind, but not lose its fraction or its imaginary part."""
    have, want = _RANK[source.kind], _RANK[target.kind]
    if have > want:
        raise CanopyError(
            f"{what} is {_KIND[have]} ({source}), but the field is {_KIND[want]} ({target}).\n"
            f"{_REMEDY[have]}, or make the field with dtype={source}."
        )


def check_shape(shape: tuple[int, ...], expected: tuple[int, ...], what: str) -> None:
    """Only a scalar broadcasts."""
    if shape not in ((), expected):
        raise CanopyError(f"{what} has shape {shape}, but it must have shape {expected}.")


def pieces(
    source: WholeGrid,
    grid_shape: tuple[int, ...],
    site_shape: tuple[int, ...],
    box: Box,
    what: str,
) -> Iterator[tuple[Box, NDArray[Any]]]:
    """The values of the sites in `box`, slab by slab, from an array or from a function."""
    if not callable(source):
        source = numbers(source, what)
        check_shape(source.shape, grid_shape + site_shape, what)
    for slab in slabs(box, site_shape):
        if callable(source):
            piece = _evaluate(source, slab, site_shape, what)
        else:
            piece = source[slab.slices] if source.ndim else source
        yield slab, np.broadcast_to(piece, slab.shape + site_shape)


def slabs(box: Box, site_shape: tuple[int, ...]) -> Iterator[Box]:
    return box.slabs(max(1, SLAB_NUMBERS // max(1, math.prod(site_shape))))


def _evaluate(
    function: Callable[..., Any], slab: Box, site_shape: tuple[int, ...], what: str
) -> NDArray[Any]:
    """A vector at each site may also come as a tuple of its components, or as its only one."""
    what = f"{what}, for coordinate arrays of shape {slab.shape},"
    given = function(*(np.broadcast_to(x, slab.shape).copy() for x in slab.coordinates()))
    if isinstance(given, np.ndarray) and site_shape == (1,) and given.shape == slab.shape:
        given = (given,)
    if isinstance(given, tuple | list) and site_shape == (len(given),):
        parts = [numbers(part, what) for part in given]
        for part in parts:
            check_shape(part.shape, slab.shape, f"{what} has a component that")
        given = np.stack([np.broadcast_to(part, slab.shape) for part in parts], axis=-1)
    piece = numbers(given, what)
    check_shape(piece.shape, slab.shape + site_shape, what)
    return piece
