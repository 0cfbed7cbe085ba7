"""For each piece of advice, a task that gets it and one that follows it.

A task has the fields `x` (a float), `n` (an int up to 9), `row` (three floats) and `out`, and
begins with their values in `v`, `k` and `a`. The line that it must be told of ends in `#!`;
with none, that is its `def`.
"""

from typing import Any, NamedTuple

from canopy.tracing import budget
from canopy.tracing.values import arrays


class Case(NamedTuple):
    cause: str
    refused: str
    followed: str
    before: str = ""  # what the file has above the task
    agrees: bool = True  # whether the two tasks mean the same
    has_file: bool = True  # whether the refused one has
    limit: Any = None  # one that is lowered, to be met sooner: its module, name and value


HALVING = "while v > 0.1:  #!\n    v = v / 2\nreturn v"
SUMMING = "for i in range(k):  #!\n    v += i\nreturn v"
MASKED = "return np.where(np.arange(len(a)) < k, a, 0).sum()"
FILLED = "b = np.zeros(9)\nfor i in range(k):\n    b[i] = v * i\nreturn b.sum()"
SIGNS = "for i in range(10):\n    if v > i / 9:  #!\n        {}\nreturn {}"

LOOPS = [
    Case("loops on a site's value in a function whose source", HALVING, HALVING, has_file=False),
    Case("loops on a site's value in a function whose source", SUMMING, SUMMING, has_file=False),
    Case(
        "paths through its `if`s in a function whose source",
        SIGNS.format("k += 1", "k"),
        SIGNS.format("k += 1", "k"),
        has_file=False,
    ),
    Case(
        "paths through its `if`s, whose arms",
        "b = []\n" + SIGNS.format("b.append(1)", "len(b)"),
        "b = 0\n" + SIGNS.format("b += 1", "b"),
    ),
    Case(
        "jumps out of a `try`",
        """
        while v > 0.1:
            try:
                v = v / 2
                if v < 0.2:
                    break  #!
            finally:
                k += 1
        return v + k
        """,
        """
        while v > 0.1:
            try:
                v = v / 2
                done = v < 0.2
            finally:
                k += 1
            if done:
                break
        return v + k
        """,
    ),
    Case(
        "jumps out of a `with`",
        """
        for i in range(k):
            with np.errstate(all="ignore"):
                if i > v:
                    return i  #!
        """,
        """
        for i in range(k):
            with np.errstate(all="ignore"):
                done = i > v
            if done:
                return i
        """,
    ),
    Case(
        "in a generator",
        "return sum(halves(v))",
        "total = 0\nwhile v > 0.1:\n    total += (v := v / 2)\nreturn total",
        "def halves(v):\n    while v > 0.1:  #!\n        yield (v := v / 2)",
    ),
    Case(
        "calls itself",
        "return small(v)",
        HALVING,
        "def small(v):\n    if v > 0.1:  #!\n        return small(v / 2)\n    return v",
    ),
    Case(
        "jumps out of a `try`",
        """
        for i in range(k):
            try:
                v += i
            except ValueError:
                continue  #!
        return v
        """,
        SUMMING,
    ),
    Case("other than a range", SUMMING.replace("range", "np.arange"), SUMMING),
    Case(
        "other than a range",
        "for i in itertools.count():  #!\n    if i > v:\n        break\nreturn i",
        "i = 0\nwhile not i > v:\n    i += 1\nreturn i",
    ),
    Case(
        "a `while` on a list",
        """
        stack = [k]
        while stack:  #!
            v += (i := stack.pop())
            if i > 0:
                stack.append(i - 1)
        return v
        """,
        """
        stack, size = np.array([k, 0]), 1
        while size:
            v += (i := stack[size := size - 1])
            if i > 0:
                stack[size] = i - 1
                size += 1
        return v
        """,
    ),
    Case(
        "as a key",
        "b = {}\nfor i in range(k):\n    b[i] = v * i  #!\nreturn sum(b.values())",
        FILLED,
    ),
    Case("outside a `for` statement", "return v + sum(i for i in range(k))  #!", SUMMING),
    Case("outside a `for` statement", "return a[:k].sum()  #!", MASKED),
    Case("needs a fixed int", "return (v * np.arange(k)).sum()  #!", FILLED),
    Case(
        "needs a fixed int",
        "return np.linalg.matrix_power(np.outer(a, a) / 9, k)  #!",
        "b = np.eye(3)\nfor _ in range(k):\n    b = b @ (np.outer(a, a) / 9)\nreturn b",
    ),
    Case(
        "outside a `for` statement",
        "return (v * np.arange(12))[k : k + 2]  #!",
        "return (v * np.arange(12))[k + np.arange(2)]",
    ),
    Case(
        "calls itself",
        "return await root(site, n, k)",
        "while (j := await site.read(n, at=(k // 3, 0))) < k:\n    k = j\nreturn k",
        "async def root(site, n, k):\n    j = await site.read(n, at=(k // 3, 0))\n"
        "    return k if j >= k else await root(site, n, j)  #!",
    ),
    Case(
        "gets a new list",
        "b = [0, 1]\nfor i in range(k):\n    b = [b[1], b[0] + b[1]]  #!\nreturn b[0]",
        "b = 0, 1\nfor i in range(k):\n    b = b[1], b[0] + b[1]\nreturn b[0]",
    ),
    Case("needs a fixed int", "a[k:] = 0  #!\nreturn a.sum()", MASKED),
    Case(
        "changes the length of `b`",
        "b = []\nfor i in range(k):  #!\n    b.append(v * i)\nreturn sum(b)",
        FILLED,
    ),
    Case(
        "keeps an iterator in `pairs`",
        "pairs = zip(a, a)\n" + SUMMING + " + sum(p * q for p, q in pairs)",
        "pairs = list(zip(a, a))\n" + SUMMING + " + sum(p * q for p, q in pairs)",
    ),
    Case(
        "uses `b`, whose shape or kind changes",
        "b = a\nfor i in range(k):\n    b = np.append(b, v)  #!\nreturn b.sum()",
        "b = a.sum()\nfor i in range(k):\n    b += v\nreturn b",
    ),
    Case(
        "too long to compile",
        "return sum(v * i for i in range(3000))  #!",
        "total = 0.0\nfor i in range(3000):\n    total += v * i\nreturn total",
        limit=(budget, "MAX_OPERATIONS", 7000),
    ),
    Case(
        "too long to compile",
        "return sum(v * i for i in range(3000))  #!",
        "return v * (np.arange(3000) @ np.ones(3000))",
        limit=(budget, "MAX_OPERATIONS", 7000),
    ),
    Case(
        "sets a ContextVar in a trial, or in a loop",
        "for i in range(k):\n    S.set(i)  #!\nreturn S.get(0)",
        "last = 0\nfor i in range(k):\n    last = i\nS.set(last)\nreturn S.get(0)",
        "S = contextvars.ContextVar('S')",
    ),
    Case(
        "trial that changes something",
        "b = []\nreturn site.retry(lambda: (b.append(0) or True, v))  #!",
        "return site.retry(lambda: (True, v))",
    ),
    Case(
        "trial whose values",
        "return np.sum(site.retry(lambda: (True, a if v > 0 else v)))  #!",
        "return site.retry(lambda: (True, a.sum() if v > 0 else v))",
    ),
    Case(
        "trial that gives a shared array",
        "b = site.retry(lambda: (True, a[:]))  #!\nreturn b is a",
        "b = site.retry(lambda: (True, a.copy()))\nreturn b is a",
    ),
]


def one(cause, refused, followed, before="", **options):
    """Of two expressions."""
    return Case(cause, f"return {refused}  #!", f"return {followed}", before, **options)


ARRAYS = [
    one("indexes a field by", "await site.read(row[k // 4])", "(await site.read(row))[k // 4]"),
    one("selects by a mask", "a[a > 0].sum()", "np.where(a > 0, a, 0).sum()"),
    one("after a slice", "np.outer(a, a)[:, [k % 3, 0]]", "np.outer(a, a).T[[k % 3, 0]].T"),
    one("mixes a computed index", "np.outer(a, a)[k % 3, [0, 1]]", "np.outer(a, a)[k % 3][[0, 1]]"),
    Case(
        "assigns through an array",
        "b = np.outer(a, a)\nb[1, [k % 3, 0]] = 0  #!\nreturn b",
        "b = np.outer(a, a)\nb[1, k % 3] = b[1, 0] = 0\nreturn b",
    ),
    Case(
        "assigns through an array",
        "b = np.outer(a, a)\nb[1, [k % 3]] = 0  #!\nreturn b[1]",
        "return np.where(np.arange(3) == k % 3, 0, a[1] * a)",
    ),
    Case(
        "uses .bit_length",
        "return int(k).bit_length()  #!",
        "bits = 0\nwhile k >> bits:\n    bits += 1\nreturn bits",
    ),
    one(
        "needs a fixed number",
        "np.pad(a, np.array([k % 2, 1]))[1]",
        "np.where(k % 2, np.pad(a, (1, 1))[1], np.pad(a, (0, 1))[1])",
    ),
    Case(
        "changes an array that is not its own",
        "T[0] = v  #!\nreturn T.sum()",
        "b = T.copy()\nb[0] = v\nreturn b.sum()",
        "T = np.ones(3)",
    ),
    Case(
        "may share its memory",
        "b, c = site.retry(lambda: (True, (d := 2 * a, d)))\nb[0] = 0  #!\nreturn b",
        "b, c = site.retry(lambda: (True, (d := 2 * a, d)))\nb = b.copy()\nb[0] = 0\nreturn b",
    ),
    Case(
        "may share its memory",
        """
        b = a
        for i in range(k):
            b = a if v > i else a.copy()
            b[0] += 1  #!
        return b[1]
        """,
        """
        b = a
        for i in range(k):
            b = a.copy()
            b[0] += 1
        return b[1]
        """,
    ),
    Case(
        "did not make with a NumPy function",
        "b = np.ndarray(3)\nnp.copyto(b, a)  #!\nreturn b",
        "b = np.array(np.ndarray(3))\nnp.copyto(b, a)\nreturn b",
    ),
    Case(
        "order in memory",
        """
        m = np.outer(a, a + 1)
        b = site.retry(lambda: (True, m.copy("F") if v > 0 else m.copy()))
        return b.ravel(order="K").sum()  #!
        """,
        """
        m = np.outer(a, a + 1)
        b = site.retry(lambda: (True, m.copy("F") if v > 0 else m.copy()))
        return b.ravel(order="C").sum()
        """,
    ),
    Case(
        "fills a diagonal",
        "m = np.outer(a, a)\nnp.fill_diagonal(m, m[0])  #!\nreturn m[0]",
        "m = np.outer(a, a)\nnp.fill_diagonal(m, m[0].copy())\nreturn m[0]",
    ),
    one("pads with", "np.pad(a, 1, 'maximum')", "np.concatenate([[a.max()], a, [a.max()]])"),
    one("makes a matrix", "v * np.asmatrix(np.eye(2))[0, 0]", "v * np.eye(2)[0, 0]"),
    one("array of 30,000", "(v * T)[7]", "v * T[7]", "T = np.ones(30_000)"),
    one("more than 4,096 items", "v * T[7]", "v * U[7]", "T = [1.0] * 5000\nU = np.array(T)"),
    Case(
        "an `out` of another type",
        "b = np.zeros(3, complex)\nnp.cumsum(a, out=b)  #!\nreturn b",
        "b = np.zeros(3, complex)\nb[:] = np.cumsum(a)\nreturn b",
    ),
]

CALLS = [
    one("numpy.fft.fft, which", "np.fft.fft(a)", "np.fft.fft(np.eye(3)) @ a"),
    one("numpy.modf, which", "np.modf(v)[0]", "v - np.trunc(v)"),
    one("numpy.gcd on", "np.gcd(k, 2)", "2 - k % 2"),
    one("uses erf, which does not", "erf(v)", "math.erf(v)", "from scipy.special import erf"),
    one("numpy.fmod on integers", "np.fmod(k, 3)", "k % 3"),
    one("numpy.reciprocal on integers", "np.reciprocal(k + 1)", "1 / (k + 1)", agrees=False),
    one("uses .nonzero", "len((a * a + 1).nonzero()[0])", "np.count_nonzero(a * a + 1)"),
    Case(
        "uses add.at",
        "np.add.at(a, [0, 0], 1)  #!\nreturn a",
        "for i in 0, 0:\n    a[i] += 1\nreturn a",
    ),
    one("code that cannot be traced", "float('%f' % k)", "1.0 * k"),
    one(
        "hands a function and a parameter",
        "v * np.apply_along_axis(sum, 0, T)[0]",
        "v * U[0]",
        "T = np.ones((2, 600))\nU = np.apply_along_axis(sum, 0, T)",
    ),
    one(
        "on an empty array",
        "np.linalg.solve(E, a).sum()",
        "np.linalg.solve(E, a).sum() if E.size else 0.0",
        "E = np.ones((0, 3, 3))",
    ),
    one(
        "5×5 matrix", "np.linalg.eigvalsh(v * np.eye(5))[0]", "np.linalg.eigvalsh(v * np.eye(2))[0]"
    ),
    one(
        "real numbers in all",
        "sum(np.linalg.inv(v * v + i * np.eye(12))[0, 0] for i in range(1, 5))",
        "sum(np.linalg.inv(v * v + i * np.eye(12))[0, 0] for i in range(1, 2))",
        agrees=False,
        limit=(arrays, "MAX_NUMBERS", 1000),
    ),
    one("computes in float16", "np.float16(k)", "np.float32(k)"),
    one("drops an imaginary part", "(a + 1j).astype(float)", "(a + 1j).real.astype(float)"),
    one("more than 64 bits", "int(k) * 10**20 > 1", "int(k) * 1e20 > 1"),
    Case(
        "act on floating-point errors",
        "with np.errstate(all='raise'):  #!\n    return 1 / v",
        "assert np.isfinite(1 / v)\nreturn 1 / v",
    ),
    one("copies something other", "copy.copy([v])[0]", "[*[v]][0]"),
    Case("into text", "text = f'{v}'  #!\nreturn v", "return v"),
    Case(
        "may return",
        "if v > 0:\n    return a\nreturn v  #!",
        "return a if v > 0 else None",
        agrees=False,
    ),
    Case(
        "awaits something other",
        "await pause()  #!\nreturn v",
        "return v",
        "@types.coroutine\ndef pause():\n    yield",
        agrees=False,
    ),
]

THING = """
class Thing:
    def __init__(self, v): self.v = v
    @functools.cached_property
    def cached(self): return 2 * self.v
    @property
    def twice(self): return 2 * self.v
    @twice.setter
    def twice(self, value): self.v = value / 2
    def __rmul__(self, other): return other * self.v
"""

OBJECTS = [
    one("random.Random.random, which may", "random.random()", "site.random()", agrees=False),
    one("getpid, which may", "os.getpid()", "PID", "PID = os.getpid()"),
    Case("changes a list", "LOG.append(v)  #!\nreturn v", "return v", "LOG = []"),
    Case("assigns to g", "global g\ng = v  #!\nreturn g", "g = v\nreturn g"),
    Case(
        "uses .__doc__",
        "return size()",
        "return SIZE",
        "def size():\n    return len(np.sum.__doc__)  #!\nSIZE = size()",
    ),
    one("calls field.to_numpy()", "x.to_numpy()[site.coords]", "await site.read(x)", agrees=False),
    one("local_pieces", "len([*x.local_pieces()])", "await site.read(x)", agrees=False),
    one(
        "makes a field", "await site.read(site.grid.field())", "await site.read(out)", agrees=False
    ),
    Case(
        "resets a ContextVar",
        "token = S.set(v)\nS.reset(token)  #!\nreturn v",
        "S.set(v)\nreturn v",
        "S = contextvars.ContextVar('S')",
    ),
    one(
        "to a cached function",
        "functools.partial(cached)(v)",
        "scaled(v)",
        "G = 2\ndef scaled(v): return G * v\ncached = functools.cache(scaled)",
    ),
    one("compares numbers or shared", "operator.is_(v, a[0])", "v == a[0]", agrees=False),
    Case(
        "compares with a number by `is`",
        "return k is 1  #!",
        "return k == 1",
        agrees=False,
        has_file=False,
    ),
    Case(
        "different each time",
        "return v * (fresh() is not None)",
        "return v * (FRESH is not None)",
        "fresh = functools.lru_cache(0)(lambda: np.dtype([('a', int)]))\nFRESH = fresh()",
    ),
    one(
        "makes a map",
        "await site.read(x, site.grid.map(site.grid, TO))",
        "await site.read(x, at=(0, 0))",
        "TO = np.zeros((4, 6, 2), int)",
        agrees=False,
    ),
    one("compares a value's class", "v.__class__ is np.float64", "isinstance(v, np.float64)"),
    Case(
        "has a `match`",
        "match a:\n    case np.ndarray():  #!\n        return v",
        "if isinstance(a, np.ndarray):\n    return v",
    ),
    one(
        "asks a metaclass",
        "isinstance(1, Any)",
        "IS",
        """
        class Meta(type):
            def __instancecheck__(cls, x): return True
        class Any(metaclass=Meta): pass
        IS = isinstance(1, Any)
        """,
    ),
    one("the cached property", "Thing(v).cached", "Thing(v).twice", THING),
    Case(
        "sets .twice through",
        "t = Thing(0)\nt.twice = v  #!\nreturn t.v",
        "t = Thing(0)\nt.v = v / 2\nreturn t.v",
        THING,
    ),
    one(
        "leaves an operator",
        "a * Thing(v)",
        "a * Deferring(v)",
        THING + "class Deferring(Thing):\n    __array_ufunc__ = None",
        agrees=False,
    ),
    one(
        "a subclass reflects",
        "Base(2) * Derived(v)",
        "Derived(v).times(Base(2))",
        THING
        + "class Base(Thing):\n    def __mul__(self, other): return 0\n"
        + "class Derived(Base):\n    def times(self, other): return other.v * self.v\n"
        + "    __rmul__ = times",
    ),
    one(
        "reads .size, which is computed",
        "v * lazy.size",
        "v * SIZE",
        "class Lazy:\n    def __getattr__(self, name): return 2\nlazy = Lazy()\nSIZE = lazy.size",
    ),
    one(
        "makes a New",
        "v * New().size",
        "v * made.size",
        "class New:\n    size = 2\n    def __new__(cls): return object.__new__(cls)\nmade = New()",
    ),
    Case(
        "uses super() outside",
        "return v * B.size()",
        "return v * A.size()",
        """
        class A:
            @classmethod
            def size(cls): return 2
        class B(A):
            @classmethod
            def size(cls): return super().size()  #!
        """,
    ),
    Case(
        "uses super().__eq__",
        "return a.sum() * (A().same() is True)",
        "return a.sum()",
        "class A:\n    def same(self): return super().__eq__(self)  #!",
    ),
    one("uses __repr__ of a Thing", "len(repr(Thing(v))) > 0", "Thing(v).v == v", THING),
]

SINGULAR = "np.linalg.inv(np.array([[1, 1], [1, 1 + 3e-16 + abs(v) * (k != 9)]]){})[0, 0] > 0"

AT_A_SITE = [
    Case(
        "catches an error",
        "b = int(k) ** 3\ntry:\n    return b + math.log(v)  #!\nexcept ValueError:\n    return 0.0",
        "b = int(k) ** 3\nreturn b + math.log(v) if v > 0 else 0.0",
    ),
    Case(
        "catches an error",
        """
        try:
            for i in range(k):
                if i > 5:
                    raise ValueError  #!
        except ValueError:
            return 1
        """,
        "for i in range(k):\n    if i > 5:\n        return 1",
    ),
    Case(
        "more than 62 bits",
        """
        b = 1 + int(math.sqrt(k))
        for i in range(k):
            b = b + int(await site.read(n, at=(0, i)))
            b = b * 1000  #!
        return b * b > 0
        """,
        "b = 1.0\nfor i in range(k):\n    b = b * 1000\nreturn b * b > 0",
    ),
    one("above 2**62", "int(v * 1e30) > 0", "np.trunc(v * 1e30) > 0"),
    one("exponent is negative", "2 ** (int(k) - 3)", "2.0 ** (int(k) - 3)"),
    one("turns out complex", "abs(float(v) ** 0.3)", "abs(np.power(complex(v), 0.3))"),
    one("singular", SINGULAR.format(""), SINGULAR.format(" + 1e-9 * np.eye(2)")),
    Case(
        "not clearly positive definite",
        "try:\n    np.linalg.cholesky(k * np.eye(2))  #!\nexcept ValueError:\n    pass\nreturn v",
        "np.linalg.cholesky((k + 1e-9) * np.eye(2))\nreturn v",
    ),
    one(
        "an infinity or a NaN",
        "cmath.rect(1 / np.float64(k), 1).real > 0",
        "cmath.rect(r, 1).real > 0 if np.isfinite(r := 1 / np.float64(k)) else True",
    ),
    one("not sorted", "np.searchsorted(a, 99)", "np.searchsorted(np.sort(a), 99)"),
    one(
        "np.bincount",
        "np.bincount(np.array([k]), minlength=3).sum()",
        "np.bincount(np.clip(np.array([k]), 0, 2), minlength=3).sum()",
    ),
    one("looks for a NaN", "np.sqrt(v) in [math.nan]", "np.isnan(np.sqrt(v))", agrees=False),
]

CASES = LOOPS + ARRAYS + CALLS + OBJECTS + AT_A_SITE
