"""Small systems, with their matrices for NumPy to solve."""

import numpy as np

import canopy
from canopy import solvers

SITES = 6


async def stencil(site, out, x, mass, drift):
    ahead, behind = await site.gather(x, site.grid.neighbors)
    site.write(out, (2 + mass) * await site.read(x) - (1 + drift) * ahead - (1 - drift) * behind)


def chain(job, mass=0.5, drift=0.0):
    """It is symmetric with no drift, and its adjoint has the opposite one."""
    return lambda out, x: job.sweep(stencil, out, x, mass, drift)


def chain_matrix(n, mass=0.5, drift=0.0, periodic=True):
    shift = np.roll(np.eye(n), 1, axis=1) if periodic else np.eye(n, k=1)
    return (2 + mass) * np.eye(n) - (1 + drift) * shift - (1 - drift) * shift.T


def dense(matrix):
    """An operator that is no sweep at all. It computes in its fields' own precision."""

    def apply(out, x):
        values = x.to_numpy()
        with np.errstate(all="ignore"):
            out.assign((matrix.astype(x.dtype) @ values.ravel()).reshape(values.shape))

    return apply


def noise(shape, dtype=float, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *np.atleast_1d(shape)))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def random_matrix(n, dtype=float, hermitian=True):
    a = noise((n, n), np.result_type(dtype, float), seed=1)
    a *= 0.7 / np.linalg.norm(a, 2)
    return np.diag(np.linspace(1, 3, n)) + ((a + a.conj().T) / 2 if hermitian else a)


def fields(values, engine="actors", boundary="periodic", outside=0):
    """The job, a field of zeros, and a field of these values."""
    job = canopy.Job(machine="ideal", engine=engine)
    b = job.grid(len(values), boundary).from_numpy(values)
    return job, b.grid.field(b.shape, b.dtype, outside), b


def solver(method, apply, adjoint):
    """One of the three methods, as a function of x, b and the options."""
    options = {"adjoint": adjoint} if method == "normal" else {}
    function = solvers.bicgstab if method == "bicgstab" else solvers.cg
    return lambda x, b, **more: function(apply, x, b, **options, **more)


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)
