"""Tasks that make views and copies, and change some of them in place at a single site."""

import types
import warnings

import numpy as np

from tests.canopy.random_tasks.grammar import Grammar, listed
from tests.canopy.random_tasks.trial import SITES, Trial, indented, loaded, with_one_unusual

ARRAYS = """
{array}.T; {array}[::-1]; {array}[..., ::2]; {array}[0]; {array}[..., 1]; {array}[0, ...]
{array}[None]; {array}[...]; {array}[k]; {array}[..., k]; {array}[k, ...]; {array}[[0]]
{array}[0, 1, ...]; {array}[()]; {array}[:, [1, 0]]; {array}[:k + 1]; {array}[True]
{array}.ravel(); {array}.ravel({order}); {array}.flatten({order}); {array}.reshape(-1)
{array}.reshape(-1, 2); {array}.reshape((2, -1), order={order}); np.ravel({array}, {order})
{array}.copy(); {array}.copy({order}); np.copy({array}); copy.copy({array}); np.array({array})
np.array({array}, copy=None); np.asarray({array}); np.asarray({array}, float)
np.asarray({array}, complex); np.ascontiguousarray({array}); np.atleast_1d({array})
np.atleast_2d({array}); {array}.astype(float, copy=False); {array}.astype(np.float32)
{array}.real; {array}.imag; {array}.conj(); np.conj({array}); (+{array}); ({array} + 1)
({array} + {array}); (2 * {array}); np.negative({array}); np.round({array}); np.sort({array})
np.squeeze({array}); np.flip({array}); np.roll({array}, 1); np.swapaxes({array}, 0, -1)
np.moveaxis({array}, 0, -1); np.rot90({array}); np.diagonal({array}); np.diag({array})
np.triu({array}); np.tile({array}, 1); np.split({array}, 1)[0]; np.expand_dims({array}, 0)
np.broadcast_to({array}, (2, 3)); np.stack([{array}] * 2); np.concatenate([{array}])
np.einsum("ij->ji", {array}); np.einsum("...", {array}); np.einsum("ij,ij->ij", {array}, {array})
np.take({array}, k, 0); np.delete({array}, 0, -1); np.pad({array}, 0); np.clip({array}, 0, 99)
np.where({truth}, {array}, {array}); np.zeros_like({array}); np.full_like({array}, 3)
np.cumsum({array}, 0); np.sum({array}, axis=()); ({array} @ np.eye(3)); np.nan_to_num({array})
np.linalg.matrix_power({array}[:, :2], 1); np.diff({array}); np.array({array}.sum())
({array} if {truth} else {array}); [{array}, {array}][k]; same({array}); np.repeat({array}, 1, 0)
site.retry(lambda: (site.random() < 0.7, {array})); site.retry(lambda: (True, ({array}, a)))[0]
"""
BINDINGS = "a = {array}; b = {array}; c = {array}; if {truth}:↵    {name} = {array}"
CHANGES = """
{array}[0] = 9; {array}[...] = 7; {array}[..., -1] += 5; {name} += 1; {name} *= 2; {name}[k] = 8
{array}.fill(6); np.add({name}, 1, out={array}); np.copyto({array}, 4); {name}[...] = {array}
{name}[::-1] += {array}; {array}[..., ::-1].sort(); {name}.real = 3; {name}[{name} > 2] = 0
c = c + ({name} is {array}); np.fill_diagonal({array}, 5)
"""
ATOMS = {
    "array": listed("a; b; c; a; b; c; a; FORTRAN; STRIDED; given"),
    "name": listed("a; b; c"),
    "order": listed("'A'; 'K'; 'F'; 'C'"),
    "truth": listed("(x < 0); (x > 0); (k == 1)"),
}
HEAD = """
import copy
FORTRAN = np.asfortranarray([[1.0, 2, 3], [4, 5, 6]])
STRIDED = np.arange(12.0).reshape(6, 2).T[:, ::-2]
def arguments():
    return [np.arange(6.0).reshape(3, 2).T]
def same(array):
    return array
def digest(array):
    return np.sum(array * np.arange(1, np.size(array) + 1).reshape(np.shape(array)))
"""
START = """
async def task(site, matrix, real, whole, out, given):
    a, x, k = await site.gather([matrix, real, whole])
    b, c = a, a[0]
"""
END = "site.write(out, [digest(a), digest(b), digest(c)])"
_SITE = types.SimpleNamespace(retry=lambda trial: trial()[1], random=float)
_SCOPE = loaded(HEAD)
for _constant in ("FORTRAN", "STRIDED"):
    _SCOPE[_constant].flags.writeable = False


def write(seed):
    grammar = Grammar(seed, {"array": listed(ARRAYS)}, ATOMS)
    rng, site, lines = grammar.rng, seed % SITES, []
    middle = rng.choices([BINDINGS, BINDINGS, CHANGES], k=rng.randint(1, 2))
    for templates in (BINDINGS, *middle, CHANGES):
        while True:
            line = grammar.fill(rng.choice(listed(templates)), 2 if templates is BINDINGS else 1)
            if templates is CHANGES and rng.random() < 0.7:
                line = f"if x < 0:\n    {line}"
            if _runs([*lines, line]):
                break
        lines.append(line)
    matrix = np.arange(SITES * 6).reshape(SITES, 2, 3) % 7 * rng.choice([1.0, 1.0, 1 + 2j])
    real = with_one_unusual(rng, [1], -1, site, float)
    whole = with_one_unusual(rng, [0, 1], 1, site, int)
    arrays = [matrix, real, whole, np.zeros((SITES, 3), complex)]
    return Trial(HEAD + START + indented([*lines, END]), arrays)


def _runs(lines):
    """Whether the shapes fit, and only the task's own arrays change."""
    code = compile("\n".join(["b, c = a, a[0]", *lines]), "<lines>", "exec")
    try:
        for x, k in ((-1, 1), (1, 0), (1, 1)):
            own = {"a": np.ones((2, 3)), "x": x, "k": k, "given": _SCOPE["FORTRAN"], "site": _SITE}
            with warnings.catch_warnings(action="ignore"):
                exec(code, _SCOPE | own)
    except (ValueError, IndexError, TypeError, AttributeError):
        return False
    return True
