import functools
import itertools

import numpy as np

from programs.qcd.gammas import BASIS, GAMMA, GAMMA5, ONE, SIGMA
from tests.programs.qcd import dense


def test_five_hermitian_matrices_make_a_clifford_algebra():
    five = [*GAMMA, GAMMA5]
    np.testing.assert_array_equal(five, [*dense.GAMMA, np.diag([1, 1, -1, -1])])
    for (m, a), (n, b) in itertools.product(enumerate(five), repeat=2):
        np.testing.assert_array_equal(a @ b + b @ a, 2 * (m == n) * np.eye(4))
        np.testing.assert_array_equal(a, a.conj().T)


def test_sigma_is_the_rest_of_a_product():
    for mu, nu in itertools.product(range(4), repeat=2):
        np.testing.assert_array_equal(GAMMA[mu] @ GAMMA[nu], (mu == nu) * ONE - 1j * SIGMA[mu, nu])


def test_the_sixteen_are_orthogonal_and_are_what_their_names_spell():
    flat = np.reshape(list(BASIS.values()), (16, 16))
    np.testing.assert_array_equal(flat @ flat.conj().T, 4 * np.eye(16))
    letters = dict(zip("xyzt5", [*dense.GAMMA, dense.GAMMA5], strict=True))
    for name, matrix in BASIS.items():
        spelt = functools.reduce(np.matmul, [letters[c] for c in name[1::2]], np.eye(4))
        np.testing.assert_array_equal(matrix, spelt)


def test_a_multiple_of_one_keeps_all_its_digits():
    assert {m.dtype.name for m in (ONE, GAMMA, GAMMA5, SIGMA, *BASIS.values())} == {"complex128"}
