"""What each routine computes, in NumPy's terms."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.ir.operations import Routine
from canopy.ir.routines.signatures import Layout, Signature


def evaluate(op: Routine, operands: list[NDArray[Any]]) -> NDArray[Any]:
    """The operands and the result are `[site, number]`. Where NumPy raises, every number is 1."""
    signature, found = Signature.of(op), np.ones((len(operands[0]), op.size), op.dtype)
    for site, arrays in enumerate(zip(*operands, strict=True)):
        with contextlib.suppress(np.linalg.LinAlgError):
            results = _results(signature, *map(_matrix, signature.operands, arrays))
            found[site] = np.concatenate([x.view(x.real.dtype) for x in map(np.ravel, results)])
    return found


def _matrix(layout: Layout, numbers: NDArray[Any]) -> NDArray[Any]:
    elements = numbers.copy().view(numbers.dtype.char.upper()) if layout.parts == 2 else numbers
    matrix = elements.reshape(layout[:2], order="F" if layout.is_transposed else "C")
    return matrix.conj() if layout.is_conjugated else matrix


def _results(signature: Signature, a: NDArray[Any], b: Any = None) -> list[Any]:
    match signature.what:
        case "product":
            return [a @ b]
        case "solve":
            return [np.linalg.solve(a, b), 0.0]
        case "inv" | "cholesky":
            return [getattr(np.linalg, signature.what)(a), 0.0]
        case "qr":
            packed, factors = np.linalg.qr(a, "raw")
            return [packed.T, factors, np.linalg.qr(a, "complete").Q[:, : signature.option]]
        case "eigh":
            return [*np.linalg.eigh(a)]
        case "svd" | "svdvals" if not np.isfinite(a).all():
            raise np.linalg.LinAlgError  # LAPACK may never return
        case "svd":
            left, values, right = np.linalg.svd(a)
            return [values, left, right.conj().T]
        case "expm":
            import scipy.linalg

            return [scipy.linalg.expm(a)]
    return [getattr(np.linalg, signature.what)(a)]
