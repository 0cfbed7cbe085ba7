"""Euclidean gamma matrices, in a chiral basis. Each acts on a spinor ψ as `gamma @ psi`.

γk = [[0, −iσk], [iσk, 0]] for x, y, z        γt = [[0, 1], [1, 0]]
γ5 = γx γy γz γt = diag(1, 1, −1, −1)         σμν = (i/2) [γμ, γν]
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_UPPER_RIGHT = [*(-1j * _PAULI), np.eye(2)]

ONE = np.eye(4, dtype=complex)
GAMMA = np.array([np.block([[0 * b, b], [b.conj().T, 0 * b]]) for b in _UPPER_RIGHT])
GAMMA5 = GAMMA[0] @ GAMMA[1] @ GAMMA[2] @ GAMMA[3]
SIGMA = np.array([[0.5j * (a @ b - b @ a) for b in GAMMA] for a in GAMMA])

_VECTOR = {f"g{axis}": gamma for axis, gamma in zip("xyzt", GAMMA, strict=True)}

# A name is the product that it spells: "gxg5" is γx γ5.
BASIS: dict[str, NDArray[Any]] = {
    "1": ONE,
    **_VECTOR,
    **{a + b: _VECTOR[a] @ _VECTOR[b] for a, b in itertools.combinations(_VECTOR, 2)},
    **{a + "g5": _VECTOR[a] @ GAMMA5 for a in _VECTOR},
    "g5": GAMMA5,
}
