"""Arrays that lie in memory as another does. That decides which of NumPy's results are views."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def laid_out_like(model: NDArray[Any], values: Any, dtype: DTypeLike) -> NDArray[Any]:
    """A new array of `values`, with its axes in the model's order and gaps where it has any."""
    if model.flags.c_contiguous or model.flags.f_contiguous:
        array = np.empty_like(model, dtype)
    else:
        array = _with_gaps(model, np.dtype(dtype))
    array[...] = values
    return array


def lie_alike(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """For two arrays of one shape."""
    return _steps(a) == _steps(b)


def _steps(model: NDArray[Any]) -> list[int]:
    """The strides in elements, with each gap made as small as a gap can be."""
    steps, step, end = [0] * model.ndim, 1, model.itemsize
    for axis in sorted(range(model.ndim), key=lambda axis: abs(model.strides[axis])):
        stride, extent = model.strides[axis], model.shape[axis]
        if stride and extent > 1:
            step += abs(stride) != end
            steps[axis] = step if stride > 0 else -step
            step, end = step * extent, abs(stride) * extent
    return steps


def _with_gaps(model: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    steps = _steps(model)
    reaches = [step * (extent - 1) for step, extent in zip(steps, model.shape, strict=True)]
    memory = np.empty(1 + sum(map(abs, reaches)), dtype)
    start = -sum(reach for reach in reaches if reach < 0) * dtype.itemsize
    return np.ndarray(model.shape, dtype, memory, start, [x * dtype.itemsize for x in steps])
