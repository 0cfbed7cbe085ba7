"""Meson correlators, from the propagators S of a quark and S′ of an antiquark.

    C(p, t) = Σx exp(−ip·(x − x0)) tr Γ S(x, t0 + t) Γ′ γ5 S′†(x, t0 + t) γ5

(x0, t0) is the origin of their source. Γ is at the sink, and Γ′ at the source.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import canopy
from programs.qcd.gammas import BASIS, GAMMA5
from programs.qcd.propagators import checked_site

AT_REST = (0, 0, 0)


def trace(quark: Any, antiquark: Any, sink: Any, source: Any) -> Any:
    """tr Γ S Γ′ γ5 S′† γ5, from one site's values or from fields."""
    gamma5 = GAMMA5.astype(np.complex64)  # which is exact, and widens nothing
    left = (gamma5 @ sink) @ np.reshape(quark, (4, 36))
    both = (source @ gamma5).T @ np.reshape(left, (12, 4, 3))
    return np.ravel(both) @ np.ravel(antiquark).conj()


def correlator(
    quark: canopy.Field,
    antiquark: canopy.Field,
    sink: str | ArrayLike = "g5",
    source: str | ArrayLike = "g5",
    *,
    origin: Sequence[int],
    momenta: ArrayLike = AT_REST,
) -> Any:
    """C, as `project` gives it. Each Γ is a name in `gammas.BASIS`, or a 4 × 4 matrix."""
    _check(quark, antiquark, (4, 3, 4, 3), "For staggered quarks, use goldstone.")
    dtype = np.result_type(quark.dtype, antiquark.dtype, np.complex64)
    gammas = [_gamma(gamma).astype(dtype) for gamma in (sink, source)]
    return project(trace(quark, antiquark, *gammas), origin=origin, momenta=momenta)


def goldstone(
    quark: canopy.Field,
    antiquark: canopy.Field,
    *,
    origin: Sequence[int],
    momenta: ArrayLike = AT_REST,
) -> Any:
    """The staggered pion of spin and taste γ5 ⊗ ξ5, whose trace is tr S S′†."""
    _check(quark, antiquark, (3, 3), "For Wilson and clover quarks, use correlator.")
    return project(np.ravel(quark) @ np.ravel(antiquark).conj(), origin=origin, momenta=momenta)


def project(density: Any, *, origin: Sequence[int], momenta: ArrayLike = AT_REST) -> Any:
    """Σx exp(−ip·(x − x0)) density(x, t0 + t), of a field or an expression of numbers.

    A momentum is three integers n, with p = 2πn/L. The complex result has a row for each momentum
    in a list, and t along its last axis. It takes one sweep.
    """
    grid = getattr(density, "grid", None)
    if grid is None or grid.ndim != 4 or density.shape:
        raise canopy.CanopyError(
            f"A density has one number at each site of a 4-D grid, unlike {density!r}."
        )
    start, n = checked_site(origin, grid), _integers(momenta)
    real = np.finfo(np.result_type(density.dtype, np.float32)).dtype
    p = (2 * np.pi * n.reshape(-1, 3) / grid.shape[:3]).astype(real)
    angles = p @ (grid.coords - start)[:3].astype(real)
    sums = (np.exp(-1j * angles) * density).sum(axis=(0, 1, 2))
    return np.roll(sums.T, -start[3], axis=1).reshape(*n.shape[:-1], -1)


def momenta_up_to(n_squared: int) -> list[tuple[int, ...]]:
    """All n with n·n ≤ `n_squared`, the shortest first."""
    if not (isinstance(n_squared, int | np.integer) and n_squared >= 0):
        raise canopy.CanopyError(f"n_squared must be an integer from 0 up, not {n_squared!r}.")
    most = math.isqrt(n_squared)
    cube = itertools.product(range(-most, most + 1), repeat=3)
    return sorted((n for n in cube if np.dot(n, n) <= n_squared), key=lambda n: np.dot(n, n))


def _check(quark: Any, antiquark: Any, shape: tuple[int, ...], advice: str) -> None:
    for field in (quark, antiquark):
        if not hasattr(field, "grid") or field.shape != shape:
            raise canopy.CanopyError(
                f"Both propagators must be fields of shape {shape}, unlike {field!r}.\n{advice}"
            )


def _gamma(gamma: Any) -> NDArray[Any]:
    matrix = _numbers(BASIS.get(gamma) if isinstance(gamma, str) else gamma)
    if matrix.shape != (4, 4):
        raise canopy.CanopyError(
            f"A gamma structure is a 4 × 4 matrix or one of {', '.join(BASIS)}; not {gamma!r}."
        )
    return matrix


def _integers(momenta: Any) -> NDArray[Any]:
    n = _numbers(momenta)
    if n.shape[-1:] != (3,) or not n.size or np.any(n != n.real.round()):
        raise canopy.CanopyError(
            "A momentum is three integers, in units of 2π/L.\n"
            f"Give one or a list, such as [(0, 0, 0), (1, 0, 0)]; not {momenta!r}."
        )
    return n.real


def _numbers(value: Any) -> NDArray[Any]:
    """As a complex array, which is empty unless they are all finite."""
    try:
        return np.asarray_chkfinite(value, complex)
    except (TypeError, ValueError):
        return np.empty(0)
