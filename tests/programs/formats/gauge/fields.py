"""Gauge fields for the tests, and their averages in plain NumPy."""

import itertools

import numpy as np


def random_links(lattice, seed=0, disorder=None):
    """Random SU(3) links; with `disorder`, that far from a random gauge transform of the unit."""
    rng = np.random.default_rng(seed)
    if disorder is None:
        return _su3(_gaussian(rng, (*lattice, 4)))
    return gauge_transformed(near_unit_links(lattice, disorder), _su3(_gaussian(rng, lattice)))


def near_unit_links(lattice, disorder):
    return _su3(np.eye(3) + disorder * _gaussian(np.random.default_rng(1), (*lattice, 4)))


def gauge_transformed(links, rotations):
    return np.stack(
        [rotations @ links[..., mu, :, :] @ _dagger(np.roll(rotations, -1, mu)) for mu in range(4)],
        axis=4,
    )


def averages(links):
    """The plaquette and the link trace."""
    u = np.moveaxis(links, 4, 0)
    loops = [
        u[mu] @ np.roll(u[nu], -1, mu) @ _dagger(np.roll(u[mu], -1, nu)) @ _dagger(u[nu])
        for mu, nu in itertools.combinations(range(4), 2)
    ]
    return _mean_trace(np.array(loops)), _mean_trace(links)


def all_links(file):
    return file.links(*np.indices(file.lattice))


def _mean_trace(matrices):
    return float(np.trace(matrices, axis1=-2, axis2=-1).real.mean() / 3)


def _dagger(matrices):
    return matrices.conj().swapaxes(-1, -2)


def _gaussian(rng, shape):
    return rng.normal(size=(*shape, 3, 3, 2)) @ [1, 1j]


def _su3(matrices):
    left, _, right = np.linalg.svd(matrices)
    unitary = left @ right
    return unitary / np.linalg.det(unitary)[..., None, None] ** (1 / 3)
