"""Paths, actions and their derivatives on whole arrays of links, written without the runtime."""

import itertools

import numpy as np
from scipy.linalg import expm

from tests.programs.qcd import dense

X, Y, Z, T = AXES = np.eye(4, dtype=int)


def _gell_mann():
    def pair(i, j):
        unit = np.outer(np.eye(3)[i], np.eye(3)[j])
        return [unit + unit.T, -1j * (unit - unit.T)]

    third, eighth = np.diag([1, -1, 0]), np.diag([1, 1, -2]) / np.sqrt(3)
    return np.array([*pair(0, 1), third, *pair(0, 2), *pair(1, 2), eighth])


GENERATORS = 0.5j * _gell_mann()


def random_links(lattice, seed=0):
    return dense.random_su3(np.random.default_rng(seed), (*lattice, 4))


def dagger(m):
    return m.conj().swapaxes(-1, -2)


def trace(m):
    return np.trace(m, axis1=-2, axis2=-1)


def algebra_part(m):
    return np.einsum(
        "aij,...a->...ij", GENERATORS, -2 * trace(m[..., None, :, :] @ GENERATORS).real
    )


def ahead(field, offset):
    return np.roll(field, -np.asarray(offset), range(4))


def along(links, *steps):
    """The product along unit steps, built from the far end."""
    total = np.broadcast_to(np.eye(3), links[..., 0, :, :].shape)
    for step in reversed(steps):
        u = links[..., np.abs(step).argmax(), :, :]
        total = (u if step.sum() > 0 else dagger(ahead(u, step))) @ ahead(total, step)
    return total


def rectangle(links, a, b, width=1, height=1):
    return along(links, *[a] * width, *[b] * height, *[-a] * width, *[-b] * height)


def staples(links, mu, directions=4):
    """From each link's site to its far end."""
    others = [sign * AXES[nu] for nu in range(directions) if nu != mu for sign in (1, -1)]
    return sum(along(links, step, AXES[mu], -step) for step in others)


def action(links, rectangles=0.0):
    """At β = 6, less a constant."""
    loops = sum(
        (1 - 8 * rectangles) / 2 * rectangle(links, a, b) + rectangles * rectangle(links, a, b, 2)
        for a, b in itertools.permutations(AXES, 2)
    )
    return -2 * trace(loops).real.sum()


def slope(links, direction, rectangles, h=1e-5):
    """Of the action, as each link moves along its eight components in `direction`."""
    x = np.tensordot(direction, GENERATORS, 1)
    above, below = (action(expm(s * x) @ links, rectangles) for s in (h, -h))
    return (above - below) / (2 * h)


def transformed(links, g):
    return np.stack([g @ links[..., mu, :, :] @ dagger(ahead(g, AXES[mu])) for mu in range(4)], 4)
