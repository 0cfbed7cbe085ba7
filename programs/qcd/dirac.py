"""Dirac operators on whole fields, as solvers take them.

Wilson      D = 1/(2κ) − H/2
clover      D = 1/(2κ) − H/2 + c_sw (i/4) Σμν σμν Fμν
staggered   D = m + K/2

H is in `wilson`, σF in `clover` and K in `staggered`.
"""

import abc
import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from canopy import CanopyError, Field, Job, Site
from programs.qcd import boundaries, clover, staggered, wilson
from programs.qcd.boundaries import ANTIPERIODIC, Phases
from programs.qcd.links import check_even


async def quark_links(site: Site, out: Field, links: Field, phases: Phases, factor: float) -> None:
    site.write(out, factor * await boundaries.phased(site, links, phases))


async def clover_blocks(site: Site, out: Field, links: Field, diagonal: float, c_sw: float) -> None:
    term = clover.pack(await clover.term(site, links))
    site.write(out, diagonal * np.eye(6, dtype=term.dtype) + c_sw * term)


async def wilson_dirac(
    site: Site, out: Field, psi: Field, hops: Field, diagonal: float, dagger: bool
) -> None:
    hopped = await wilson.hopping(site, hops, psi, -1 if dagger else 1)
    site.write(out, diagonal * await site.read(psi) + hopped)


async def clover_dirac(
    site: Site, out: Field, psi: Field, hops: Field, blocks: Field, dagger: bool
) -> None:
    hopped = await wilson.hopping(site, hops, psi, -1 if dagger else 1)
    local = clover.times(clover.unpack(await site.read(blocks)), await site.read(psi))
    site.write(out, local + hopped)


async def staggered_dirac(
    site: Site, out: Field, chi: Field, hops: Field, mass: float, dagger: bool
) -> None:
    local, hopped = mass * await site.read(chi), await staggered.hopping(site, hops, chi)
    site.write(out, local - hopped if dagger else local + hopped)


class DiracOperator(abc.ABC):
    """D on one gauge field. `operator(out, psi)` sets out = Dψ in one sweep; `out` may be `psi`.

    It never changes the links. It works on a copy of them in its own `dtype`, which holds the
    boundary's phases and the hopping term's factor of ±1/2, so that these cost nothing.
    """

    shape: tuple[int, ...]  # of a quark field at one site
    _hop_factor: float

    def __init__(self, job: Job, links: Field, phases: Phases, dtype: DTypeLike | None) -> None:
        if not isinstance(job, Job):
            raise CanopyError(f"An operator takes the job first and then the links, not {job!r}.")
        self._links, self._phases = links, boundaries.checked(phases, links)
        self.job, self.grid, self.dtype = job, links.grid, _precision(dtype, links)
        self._hops = self.grid.field(links.shape, self.dtype)
        self._between: Field | None = None

    def __call__(self, out: Field, psi: Field) -> None:
        self._check(out, psi)
        self._sweep(out, psi, dagger=False)

    def adjoint(self, out: Field, psi: Field) -> None:
        """out = D†ψ."""
        self._check(out, psi)
        self._sweep(out, psi, dagger=True)

    def normal(self, out: Field, psi: Field) -> None:
        """out = D†Dψ, which is Hermitian and positive."""
        self._check(out, psi)
        if self._between is None:
            self._between = self.field()
        self._sweep(self._between, psi, dagger=False)
        self._sweep(out, self._between, dagger=True)

    def field(self) -> Field:
        """A new quark field of zeros."""
        return self.grid.field(self.shape, self.dtype)

    def update(self) -> None:
        """Take up the links' present values."""
        self.job.sweep(quark_links, self._hops, self._links, self._phases, self._hop_factor)

    @abc.abstractmethod
    def _sweep(self, out: Field, psi: Field, dagger: bool) -> None: ...

    def _check(self, out: Field, psi: Field) -> None:
        for name, field in (("out", out), ("psi", psi)):
            if not isinstance(field, Field) or field.shape != self.shape:
                raise CanopyError(
                    f"{name} must be a field of shape {self.shape}, not {field!r}.\n"
                    "operator.field() makes one."
                )
            if field.grid is not self.grid:
                raise CanopyError(
                    f"{name} is on another grid than the links.\n"
                    "Make it with operator.field(), or with links.grid.from_numpy()."
                )


class WilsonOperator(DiracOperator):
    """Wilson's D, for a bare mass of 1/(2κ) − 4."""

    shape, _hop_factor = (4, 3), -0.5

    def __init__(
        self,
        job: Job,
        links: Field,
        *,
        kappa: float,
        phases: Phases = ANTIPERIODIC,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._diagonal = _diagonal(kappa)
        super().__init__(job, links, phases, dtype)
        self.update()

    def _sweep(self, out: Field, psi: Field, dagger: bool) -> None:
        self.job.sweep(wilson_dirac, out, psi, self._hops, self._diagonal, dagger)


class CloverOperator(DiracOperator):
    """Wilson's D with the clover term, which it computes once for each state of the links."""

    shape, _hop_factor = (4, 3), -0.5

    def __init__(
        self,
        job: Job,
        links: Field,
        *,
        kappa: float,
        c_sw: float,
        phases: Phases = ANTIPERIODIC,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._diagonal, self._c_sw = _diagonal(kappa), _real("c_sw", c_sw)
        super().__init__(job, links, phases, dtype)
        self._blocks = self.grid.field((2, 6, 6), np.finfo(self.dtype).dtype)
        self.update()

    def update(self) -> None:
        super().update()
        self.job.sweep(clover_blocks, self._blocks, self._links, self._diagonal, self._c_sw)

    def _sweep(self, out: Field, psi: Field, dagger: bool) -> None:
        self.job.sweep(clover_dirac, out, psi, self._hops, self._blocks, dagger)


class StaggeredOperator(DiracOperator):
    """The one-link D of Kogut and Susskind."""

    shape, _hop_factor = (3,), 0.5

    def __init__(
        self,
        job: Job,
        links: Field,
        *,
        mass: float,
        phases: Phases = ANTIPERIODIC,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._mass = _real("mass", mass)
        super().__init__(job, links, phases, dtype)
        check_even(self.grid.shape, "The staggered operator")
        self.update()

    def _sweep(self, out: Field, psi: Field, dagger: bool) -> None:
        self.job.sweep(staggered_dirac, out, psi, self._hops, self._mass, dagger)


def _precision(dtype: DTypeLike | None, links: Field) -> np.dtype[Any]:
    if dtype is None:
        return links.dtype
    for known in map(np.dtype, (np.complex64, np.complex128)):
        if known == dtype:
            return known
    raise CanopyError(f"dtype must be np.complex64 or np.complex128, not {dtype!r}.")


def _real(name: str, value: Any) -> float:
    """As a Python float, which never widens single precision."""
    if not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise CanopyError(f"{name} must be a finite real number, not {value!r}.")
    return float(value)


def _diagonal(kappa: float) -> float:
    if _real("kappa", kappa) <= 0:
        raise CanopyError(f"kappa must be a positive number, not {kappa}.")
    return 1 / (2 * float(kappa))
