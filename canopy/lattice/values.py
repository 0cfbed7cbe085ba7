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


def is_one_value(value: Any, shape: tuple[int, ...]) -> bool:
    """Whether it is a scalar or has one site's `shape`, and so is not for a whole grid."""
    try:
        return not callable(value) and np.shape(value) in ((), shape)
    except ValueError:  # it is ragged, which `numbers` will explain
        return False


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
            given = _evaluate(source, slab, site_shape, what)
            piece = np.stack(given, axis=-1) if isinstance(given, list) else given
        else:
            piece = source[slab.slices] if source.ndim else source
        yield slab, np.broadcast_to(piece, slab.shape + site_shape)


def vectors(
    source: WholeGrid, grid_shape: tuple[int, ...], length: int, box: Box, what: str
) -> Iterator[tuple[Box, list[NDArray[Any]]]]:
    """As `pieces` for a vector at each site, as a list of its components."""
    if not callable(source):
        for slab, piece in pieces(source, grid_shape, (length,), box, what):
            yield slab, list(np.moveaxis(piece, -1, 0))
        return
    for slab in slabs(box, (length,)):
        given = _evaluate(source, slab, (length,), what)
        if not isinstance(given, list):
            given = list(np.moveaxis(np.broadcast_to(given, (*slab.shape, length)), -1, 0))
        yield slab, given


def slabs(box: Box, site_shape: tuple[int, ...]) -> Iterator[Box]:
    return box.slabs(max(1, SLAB_NUMBERS // max(1, math.prod(site_shape))))


def _evaluate(
    function: Callable[..., Any], slab: Box, site_shape: tuple[int, ...], what: str
) -> NDArray[Any] | list[NDArray[Any]]:
    """A vector at each site may also come as a tuple of its components, or as its only one.

    It is then left as a list of them.
    """
    shape = slab.shape
    what = f"{what}, for coordinate arrays of shape {shape},"
    given = function(*(np.full(shape, x) for x in slab.coordinates()))
    if isinstance(given, np.ndarray) and site_shape == (1,) and given.shape == shape:
        given = (given,)
    if isinstance(given, tuple | list) and site_shape == (len(given),):
        parts = [numbers(part, what) for part in given]
        for part in parts:
            check_shape(part.shape, shape, f"{what} has a component that")
        return [part if part.ndim else np.broadcast_to(part, shape) for part in parts]
    piece = numbers(given, what)
    check_shape(piece.shape, shape + site_shape, what)
    return piece
