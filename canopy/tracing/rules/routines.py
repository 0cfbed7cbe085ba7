"""Call one of the IR's routines on traced matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.ir.operations import F64, DType
from canopy.ir.routines import Layout, Signature
from canopy.tracing.tracer import Tracer
from canopy.tracing.values import arrays
from canopy.tracing.values.lifting import cast
from canopy.tracing.values.traced import Traced

Refs = NDArray[Any]  # as a `Traced` holds them


def call(tracer: Tracer, what: str, dtype: DType, *matrices: Refs, option: int = 0) -> list[Refs]:
    """The results for one matrix of each operand. Their numbers have this real `dtype`."""
    graph, before = tracer.graph, len(tracer.graph.ops)
    layouts, numbers = zip(*map(_stored, matrices), strict=True)
    signature = Signature(what, layouts, option)
    array = graph.emit(signature.applied(dtype, tuple(graph.array(dtype, x) for x in numbers)))
    added = graph.ops[before:]
    refs, results = np.array(graph.elements(array), float), []
    tracer.in_arrays += sum(len(op.args) for op in added if op.name == "array")
    tracer.in_arrays += len(refs) if array >= before else 0
    for layout in signature.results:
        own, refs = refs[: layout.size], refs[layout.size :]
        results.append((own.view(complex) if layout.parts == 2 else own).reshape(layout[:2]))
    return results


def on_stacks(what: str, *stacks: Traced, option: int = 0) -> list[Traced]:
    """For each matrix of the stacks, which broadcast. As in NumPy, it works in double precision."""
    tracer, shape = stacks[0].tracer, np.broadcast_shapes(*(x.shape[:-2] for x in stacks))
    wide = [cast(x, np.result_type(x.dtype, F64)) for x in stacks]
    operands = [np.broadcast_to(x.refs, shape + x.shape[-2:]) for x in wide]
    each = [
        call(tracer, what, F64, *(x[at] for x in operands), option=option)
        for at in np.ndindex(shape)
    ]
    if tracer.in_arrays > arrays.MAX_NUMBERS:
        raise arrays.too_many_numbers()
    results = (np.array(x).reshape(shape + x[0].shape) for x in zip(*each, strict=True))
    return [Traced(tracer, refs, refs.dtype) for refs in results]


def _stored(matrix: Refs) -> tuple[Layout, tuple[int, ...]]:
    """In the order and with the signs in which it was most likely made, as that needs no copy."""
    rows, columns = matrix.shape
    is_complex = matrix.dtype.kind == "c"
    is_transposed = min(rows, columns) > 1 and abs(matrix[1, 0].real) < abs(matrix[0, 1].real)
    is_conjugated = is_complex and matrix[0, 0].imag < 0
    stored = matrix.conj() if is_conjugated else matrix
    numbers = stored.ravel("F" if is_transposed else "C").view(float).astype(int)
    layout = Layout(rows, columns, 1 + is_complex, bool(is_transposed), bool(is_conjugated))
    return layout, tuple(numbers.tolist())
