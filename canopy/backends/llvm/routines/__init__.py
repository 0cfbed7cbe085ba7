"""The code of each `Routine`: loops over matrices on the stack, with one site in each lane.

`numbers` and `matrices` are the language in which the others are written. All but `products` work
in double precision.
"""

import zlib
from collections.abc import Callable

import numpy as np

from canopy.backends.llvm.builder import Function
from canopy.backends.llvm.routines import (
    elimination,
    exponential,
    gauges,
    householder,
    jacobi,
    products,
)
from canopy.backends.llvm.routines.matrices import Matrix
from canopy.ir.graph import Graph
from canopy.ir.operations import Array, Pick, Routine
from canopy.ir.routines import Signature

# Each takes the operands and then the results, and changes only those.
_ALGORITHMS: dict[str, Callable[..., None]] = {
    "product": products.product,
    "det": elimination.det,
    "inv": elimination.inv,
    "solve": elimination.solve,
    "cholesky": elimination.cholesky,
    "qr": householder.qr,
    "eigh": jacobi.eigh,
    "eigvalsh": jacobi.eigh,
    "svd": jacobi.svd,
    "svdvals": jacobi.svd,
    "expm": exponential.expm,
}
_IN_ANOTHER_GAUGE: dict[str, Callable[..., None]] = {"eigh": gauges.eigh, "svd": gauges.svd}


def emit(code: Function, op: Routine, operands: list[str], jitter: float) -> str:
    """The operands and the result are addresses of vectors that lie one after the other."""
    signature, vector = Signature.of(op), code.vector(op.dtype)
    array, start = code.scratch(f"[{op.size} x {vector}]"), 0
    matrices = [Matrix(code, op.dtype, *x) for x in zip(signature.operands, operands, strict=True)]
    for layout in signature.results:
        matrices.append(Matrix(code, op.dtype, layout, code.offset(array, start, vector)))
        start += layout.size
    if jitter and op.what in _IN_ANOTHER_GAUGE:
        seed = zlib.crc32(repr((jitter, op.args)).encode())
        _IN_ANOTHER_GAUGE[op.what](np.random.default_rng(seed), *matrices)
    else:
        _ALGORITHMS[op.what](*matrices)
    return array


def stretch(graph: Graph, refs: list[int]) -> tuple[int, int] | None:
    """If these values lie side by side in a computed array: its ref, and where they start."""
    picks = [op for ref in refs if type(op := graph.ops[max(ref, 0)]) is Pick]
    if len(picks) < len(refs) or type(graph.ops[picks[0].args[0]]) is Array:
        return None
    places = [(op.args[0], graph.value(op.args[1])) for op in picks]
    array, start = places[0]
    is_stretch = start is not None and places == [(array, start + n) for n in range(len(refs))]
    return (array, start) if is_stretch else None
