"""The Dirac operators as dense matrices, written without the runtime."""

import itertools

import numpy as np
import scipy.linalg

from tests.programs.qcd import dense


def with_phases(links, phases):
    links = links.copy()
    for mu, phase in enumerate(phases):
        np.moveaxis(links, mu, 0)[-1, :, :, :, mu] *= phase
    return links


def wilson(links, phases, kappa):
    hopping = dense.hopping_matrix(with_phases(links, phases))
    return (np.eye(len(hopping)) - kappa * hopping) / (2 * kappa)


def clover(links, phases, kappa, c_sw):
    local = 0
    for mu, nu in itertools.permutations(range(4), 2):
        a, b = dense.GAMMA[mu], dense.GAMMA[nu]
        strength = (leaves(links, mu, nu) - leaves(links, nu, mu)) / 8
        local += 0.25j * np.einsum("ab,...ij->...aibj", 0.5j * (a @ b - b @ a), strength)
    return wilson(links, phases, kappa) + c_sw * scipy.linalg.block_diag(*local.reshape(-1, 12, 12))


def leaves(links, mu, nu):
    """The plaquettes of four corners, each carried to the site by the links between."""
    u, v = links[..., mu, :, :], links[..., nu, :, :]

    def from_behind(loop, link, axis):
        return np.roll(link.conj().mT @ loop @ link, 1, axis)

    first = u @ np.roll(v, -1, mu) @ (v @ np.roll(u, -1, nu)).conj().mT
    upper = first + from_behind(first, u, mu)
    return upper + from_behind(upper, v, nu)


def staggered(links, phases, mass):
    lattice, links = links.shape[:4], with_phases(links, phases)
    forward = np.zeros((*lattice, 3, *lattice, 3), complex)
    for x, mu in itertools.product(np.ndindex(lattice), range(4)):
        y = tuple((x[nu] + (nu == mu)) % lattice[nu] for nu in range(4))
        forward[(*x, slice(None), *y)] += (-1) ** sum(x[:mu]) * links[x][mu]
    forward = forward.reshape(3 * np.prod(lattice), -1)
    return mass * np.eye(len(forward)) + (forward - forward.conj().T) / 2


def in_coulomb_gauge(links):
    """By relaxation, on even and odd sites in turn."""
    parity = np.indices(links.shape[:4]).sum(0) % 2
    for step in range(100):
        spatial = np.moveaxis(links, 4, 0)[:3]
        left, _, right = np.linalg.svd(
            sum(u + np.roll(u, 1, k).conj().mT for k, u in enumerate(spatial))
        )
        g = (left @ right).conj().mT
        g /= np.linalg.det(g)[..., None, None] ** (1 / 3)
        g[parity == step % 2] = np.eye(3)
        links = transformed(links, g)
    return links


def transformed(links, g):
    ahead = np.stack([np.roll(g, -1, mu) for mu in range(4)], axis=4)
    return g[..., None, :, :] @ links @ ahead.conj().mT
