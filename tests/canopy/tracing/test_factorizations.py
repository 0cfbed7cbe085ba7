"""The routines of `np.linalg` and `expm` are accurate on hard input, and fail where NumPy does."""

import numpy as np
import pytest
import scipy.linalg

import canopy
from canopy.backends.llvm.routines import jacobi
from canopy.base import disk_cache
from tests.canopy.ir.harness import effects_of
from tests.canopy.tracing.harness import Pair, Run, evaluate, sample

TYPES = ["f4", "f8", "c8", "c16"]
la = np.linalg


def adjoint(a):
    return a.conj().mT


def norm(a):
    return abs(a).reshape(len(a), -1).max(1).astype(float)


def assert_small(errors, sizes, dtype, ulps=40):
    info = np.finfo(dtype)
    assert np.all(norm(errors) <= ulps * (float(info.eps) * sizes + float(info.smallest_subnormal)))


def assert_unitary(q):
    assert_small(adjoint(q) @ q - np.eye(q.shape[-1]), 1, q.dtype)


def with_spectrum(dtype, m, n, values, seed=0):
    left, right = (la.qr(sample(dtype, (k, k), seed + k, grid=(6,))).Q for k in (m, n))
    return (left[..., : len(values)] * values) @ adjoint(right)[:, : len(values)]


def hard(dtype, m, n):
    """Random, zero, diagonal, degenerate, of low rank and graded; also huge and tiny."""
    k, wide, info = min(m, n), np.result_type(dtype, float), np.finfo(dtype)
    random, eye = sample(wide, (m, n), grid=(20,)), np.eye(m, n)
    spectra = np.ones(k), np.arange(k) // 2 + 1, np.eye(k)[0], 1e-5 ** np.arange(k)
    special = [0 * eye, eye, 0 - eye[::-1], eye * np.arange(n), eye + 1e-9 * random[0], 0 * eye + 1]
    sparse = sample(int, (m, n), grid=(20,)) // 7
    graded = random[:2] * 1e-30 ** np.arange(n), random[:2] * 1e-30 ** np.arange(m)[:, None]
    usual = np.concatenate(
        [random, special, sparse, *graded, *(with_spectrum(wide, m, n, x) for x in spectra)]
    )
    scales = 1, float(info.max) / 64, float(info.tiny), float(info.tiny) / 1024
    return np.concatenate([usual * scale for scale in scales]).astype(dtype)


def results(function, *arrays):
    """What compiled code and NumPy give, for each of the function's results."""
    first = function(*(x[0] for x in arrays))
    if not isinstance(first, tuple):
        return evaluate([function], *arrays)
    return evaluate([lambda *x, n=n: function(*x)[n] for n in range(len(first))], *arrays)


def computed(function, *arrays):
    return [ours for ours, _ in results(function, *arrays)]


@pytest.mark.parametrize(("dtype", "n"), [("f8", 12), ("c16", 12), ("f4", 5), ("c8", 6)])
def test_elimination_and_cholesky(dtype, n):
    a = sample(dtype, (n, n), grid=(9,))
    a[0], a[1] = np.eye(n)[::-1], np.diag(np.arange(n) + 1.0)
    positive = a @ adjoint(a) + np.eye(n, dtype=dtype)
    functions = [
        lambda a, p: la.det(a),
        lambda a, p: la.inv(a),
        lambda a, p: la.solve(a, p[0]),
        lambda a, p: la.solve(a, p[:, :2]),
        lambda a, p: la.cholesky(p + np.triu(a, 1)),
        lambda a, p: la.cholesky(p + np.tril(a, -1), upper=True),
    ]
    for ours, theirs in evaluate(functions, a, positive):
        assert_small(ours - theirs, norm(theirs), dtype, 2 if dtype in ("f4", "c8") else 1000)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_a_solution_has_a_small_residual_at_any_scale_and_condition(dtype):
    a = np.concatenate([with_spectrum(dtype, 8, 8, np.geomspace(1, x, 8)) for x in (1, 1e-12)])
    a = np.concatenate([a * x for x in (1, 1e300, 1e-290, np.geomspace(1e-99, 1e99, 8))])
    b = a @ sample(dtype, (8, 1), grid=(len(a),))
    (x,) = computed(la.solve, a, b)
    assert_small(a @ x - b, norm(abs(a) @ abs(x)), dtype)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_only_the_last_step_of_a_determinant_can_overflow(dtype):
    rows = [[1e300] * 3 + [1e-300] * 3, [1e-310, 1e300, 1, 1, -2, 1], [0, 1e300, 1e300, 1, 1, 1]]
    a = np.array(
        [np.diag(x) for x in (*rows, [1e-300] * 6, [1e300] * 6)] + [np.ones((6, 6))], dtype
    )
    np.testing.assert_allclose(computed(la.det, a)[0], [1, -2e-10, 0, 0, np.inf, 0], rtol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "m", "n"), [("f8", 12, 12), ("c16", 7, 3), ("c8", 2, 5), ("f4", 3, 3), ("c16", 1, 1)]
)
def test_qr_has_lapacks_signs(dtype, m, n):
    a = hard(dtype, m, n)
    q, r = computed(lambda a: la.qr(a, mode="complete"), a)
    assert_unitary(q)
    assert_small(q @ r - a, norm(a), dtype)
    assert not np.tril(r, -1).any()
    for mode in "reduced", "r", "raw":
        for ours, theirs in results(lambda a, mode=mode: la.qr(a, mode), a[:25]):
            assert_small(ours - theirs, norm(theirs), dtype, 1000)


@pytest.mark.parametrize(("dtype", "n"), [("f8", 4), ("c16", 4), ("f4", 2), ("c8", 3), ("c16", 1)])
def test_eigh(dtype, n):
    a = hard(dtype, n, n)
    q = la.qr(sample(dtype, (n, n), grid=(8,))).Q
    a = np.concatenate(
        [a / 2 + adjoint(a) / 2, (q * (np.arange(n) // 2)) @ adjoint(q)], dtype=dtype
    )
    (w, expected), (v, _) = results(la.eigh, a)
    assert_small(w - expected, norm(a), dtype)
    assert_small(a @ v - v * w[:, None], norm(a), dtype)
    assert_unitary(v)
    assert np.all(np.diff(w) >= 0)
    a = sample(dtype, (n, n), grid=(5,))
    for ours, theirs in evaluate([la.eigvalsh, lambda a: la.eigh(a, UPLO="U").eigenvalues], a):
        assert_small(ours - theirs, norm(a), dtype)


@pytest.mark.parametrize(
    ("dtype", "m", "n"),
    [("f8", 4, 4), ("c16", 4, 4), ("c16", 2, 4), ("f4", 4, 3), ("c8", 3, 3), ("f8", 1, 3)],
)
def test_svd(dtype, m, n):
    a, k = hard(dtype, m, n), min(m, n)
    (u, _), (s, expected), (vh, _) = results(la.svd, a)
    assert_small(s - expected, norm(a), dtype)
    assert_small((u[..., :k] * s[:, None]) @ vh[:, :k] - a, norm(a), dtype)
    assert_unitary(u)
    assert_unitary(vh)
    assert np.all(np.diff(s) <= 0)
    assert not np.signbit(s).any()


@pytest.mark.parametrize("dtype", TYPES)
def test_expm(dtype):
    random, eye = sample(dtype, (4, 4), grid=(8,)), np.eye(4)
    skew, shear = random - adjoint(random), np.diag([1.0, -1, 0, 2]) + 1e10 * np.eye(4, k=3)
    special = [0 * eye, np.eye(4, k=1), np.diag([-1e30, 1, -30, 0]), shear]
    for a, ulps in (
        (np.concatenate([random, 1e-20 * random, skew, special], dtype=dtype), 1000),
        (np.concatenate([8 * random, 100 * skew, random - 60 * eye], dtype=dtype), 100_000),
    ):
        expected = scipy.linalg.expm(a.astype(np.result_type(a, float)))
        errors = computed(scipy.linalg.expm, a)[0] - expected  # mostly SciPy's own
        assert_small(errors, norm(expected), dtype, ulps if dtype in ("f8", "c16") else 2)


def test_expm_keeps_the_digits_of_each_element_of_a_triangle():
    x, y, shear = np.array([[1, -1, 1e10], [-600, 2, 1], [-1e300, 1e-9, 1e300], [700, -700, 1]]).T
    a = np.moveaxis([[x, shear], [0 * x, y]], -1, 0)
    expected = [[np.exp(x), (np.exp(x) - np.exp(y)) / (x - y) * shear], [0 * x, np.exp(y)]]
    (found,) = computed(scipy.linalg.expm, a)
    np.testing.assert_allclose(found, np.moveaxis(expected, -1, 0), rtol=1e-12)


def polar(a):
    u, _, vh = la.svd(a, full_matrices=False)
    return u @ vh


def root(a):
    w, v = la.eigh(a @ adjoint(a))
    return (v * np.sqrt(w)[..., None, :]) @ adjoint(v)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: la.inv(a) * la.det(a)[:, None, None] + la.solve(a.real, a[0]),
        lambda a: la.solve(a[0], a.real) + la.cholesky(a @ adjoint(a)) + la.qr(a).Q,
        lambda a: (
            polar(a[:, :2, :3]).sum() + root(a[:, :3, :3]).sum() + la.svdvals(a[0, :4, :2])[1]
        ),
        lambda a: la.svd(a[:, :3, :3], compute_uv=False, hermitian=True).sum(),
        lambda a: scipy.linalg.expm(a[:, :2, :2]).sum() + scipy.linalg.expm(a[0, 0, 0]).sum(),
        lambda a: la.det((9 * a.real).astype(int))[0] + la.eigvalsh([[1, 0], [a[0, 0, 0], 2]])[0],
    ],
)
def test_stacks_and_mixed_types_agree_with_the_actors_and_the_interpreter(function):
    async def task(site, a):
        return function(await site.read(a, (1, 0)))

    Pair(sample(complex, (2, 5, 5)), tolerance=1e-9).sweep(task)


def test_a_matrix_of_parameters_and_constants():
    async def task(site, x, step, matrix):
        turn = scipy.linalg.expm(step * np.array([[0, 1], [-1, 0]]))
        return turn @ scipy.linalg.expm(matrix) @ await site.read(x)

    pair = Pair(sample(float, (2,)))
    for step in 0.1, 7.0:
        pair.sweep(task, step, step * np.ones((2, 2)))


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("n", [5, 12])
@pytest.mark.parametrize("function", [la.inv, la.cholesky])
def test_a_program_fails_wherever_numpy_raises(function, n, dtype):
    async def task(site, a):
        site.write(a, function(await site.read(a)))

    def raises(matrix):
        try:
            function(matrix)
        except la.LinAlgError:
            return True
        return False

    left, right = (sample(int, (n, n - 1), seed, grid=(400,)) // 3 for seed in (0, 1))
    left = left + 1j * right[::-1] if dtype == "c16" else left
    a = (left @ adjoint(left if function is la.cholesky else right)).astype(dtype)
    a[:3] = [np.zeros((n, n)), np.full((n, n), 0.1), np.diag(np.arange(n))]
    run = Run("compiled", np.tile(np.eye(n, dtype=dtype), (16, 1, 1)), grid=(16,))
    for matrix in filter(raises, a[:100]):
        run.fields[0].assign(np.where(np.arange(16)[:, None, None] == 1, matrix, np.eye(n)))
        with pytest.raises(la.LinAlgError):
            run.sweep(task)


@pytest.mark.parametrize("function", [la.eigvalsh, la.svdvals])
def test_numpy_decides_on_a_matrix_that_is_not_finite(function):
    async def task(site, a):
        return function(await site.read(a))

    a = sample(float, (3, 3))
    a[1, 2] = np.nan
    run = Run("compiled", a)
    assert effects_of(run.job, task, *run.fields)[-1].failed.tolist() == [8]
    with pytest.raises(la.LinAlgError):
        run.sweep(task)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_no_lane_depends_on_another(dtype):
    """Nor does one that is not finite keep the others from ending."""

    async def task(site, a, out, wanted):
        m = await site.read(a)
        found = [scipy.linalg.expm(m), la.qr(m).Q, la.det(np.kron(m, m[:2, :2])) + 0 * m]
        if await site.read(wanted):
            site.write(out, [*found, la.eigh(m).eigenvectors, *la.svd(m)[::2]])

    a = hard(dtype, 4, 4)[:80]
    a[3], a[17], a[40, 1, 0], a[41, 0, 0] = np.nan, np.inf, -np.inf, np.nan
    seen = []
    for order in np.arange(80), np.random.default_rng(0).permutation(80):
        wanted = np.isfinite(a[order]).all((1, 2))
        run = Run("compiled", a[order], np.zeros((80, 6, 4, 4), dtype), wanted, grid=(80,))
        with np.errstate(all="ignore"):
            run.sweep(task)
        numbers = run.arrays()[1][np.argsort(order)].view(float)
        seen.append(np.where(np.isnan(numbers), np.nan, numbers).tobytes())
    assert seen[0] == seen[1]


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize(
    "function",
    [
        lambda a: (la.eigh(a)[1][0, 0], la.eigh(a)[1][0, 1], la.det(la.eigh(a)[1])),
        lambda a: la.eigh(a)[1][:, 0] @ la.eigh(a.T)[1][:, 1],
        lambda a: abs(la.eigh(np.outer(a[0], a[0].conj()))[1][0, 0]),
        lambda a: abs(la.svd(a[:, :1]).U[1, 2]),
    ],
)
def test_the_spot_check_allows_any_phase_and_any_basis_of_a_degenerate_space(function, dtype):
    async def task(site, a):
        return function(await site.read(a))

    Run("compiled", sample(dtype, (4, 4))).sweep(task)


def test_the_spot_check_still_sees_what_no_phase_changes(monkeypatch):
    async def task(site, a):
        w, v = la.eigh(await site.read(a))
        return v, w

    monkeypatch.setattr(disk_cache, "software", lambda: None)  # nothing is to be stored
    monkeypatch.setattr(jacobi, "_sort_columns", lambda keys, *_: keys.fill(lambda i, j: 7))
    with pytest.raises(canopy.CanopyError, match="other values"):
        Run("compiled", sample(float, (2, 2))).sweep(task)


@pytest.mark.parametrize(
    ("function", "size", "limit"),
    [(x, 13, 12) for x in (la.det, la.inv, la.cholesky, la.qr, lambda a: la.solve(a, a))]
    + [(x, 5, 4) for x in (la.eigh, la.eigvalsh, la.svd, scipy.linalg.expm)],
)
def test_a_refusal_names_the_limit(function, size, limit):
    async def task(site, a):
        function(await site.read(a))

    cause = f"on a {size}×{size} matrix, and that compiles only up to {limit}×{limit} .*line"
    with pytest.raises(canopy.CanopyError, match=cause):
        Run("compiled", np.tile(np.eye(size), (4, 6, 1, 1))).sweep(task)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: la.eigh(a[:2]), la.LinAlgError),
        (lambda a: la.qr(a[0]), la.LinAlgError),
        (lambda a: la.qr(a, "whole"), ValueError),
        (lambda a: la.eigvalsh(a[:2, :2], "X"), ValueError),
        (lambda a: la.solve(a, a[:2]), ValueError),
        (lambda a: scipy.linalg.expm(a[:2]), la.LinAlgError),
    ],
)
def test_a_wrong_call_raises_the_librarys_error(function, error):
    async def task(site, a):
        function(await site.read(a))

    with pytest.raises(error):
        Run("compiled", sample(float, (5, 5))).sweep(task)
