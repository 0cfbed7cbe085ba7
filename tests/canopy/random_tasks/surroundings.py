"""Tasks that reach a number through a chain of objects, one of which changes between sweeps."""

import random

import numpy as np

from tests.canopy.random_tasks.grammar import listed
from tests.canopy.random_tasks.trial import SITES, Trial, indented, with_one_unusual

HEAD = """
import abc, builtins, collections, contextvars, dataclasses, enum, functools, types
def new_class(*bases, **members):
    return type("Made", bases, members)
def module(**members):
    made = types.ModuleType("made")
    vars(made).update(members)
    return made
def with_attribute(owner, value):
    owner.x = value
    return owner
def variable(value):
    made = contextvars.ContextVar("made")
    made.set(value)
    return made
def member():
    return enum.Enum("Phase", "WATER ICE").WATER
def closed(value):
    return lambda: value
def refill(cached, value):
    cached.__wrapped__.__closure__[0].cell_contents = value
    cached.cache_clear()
def first(value=None, *, key=None):
    return value
Record, Empty = collections.namedtuple("Record", "x"), collections.namedtuple("Empty", "")
Data = dataclasses.make_dataclass("Data", ["x"])
"""
# How to make it, how to reach what it holds, and how to change that. `@` is the object itself.
HOLDERS = """
[0, $] | @[1] | @[1] = $; [$] | @[-1] | @.append($); ($,) | @[0] |; Record($) | @.x |
dict(a=$) | @["a"] | @["a"] = $; dict(a=$) | list(@.values())[-1] | @["b"] = $
collections.OrderedDict(a=$) | @.get("a") | @.update(a=$); collections.deque([$]) | @[0] | @[0] = $
collections.defaultdict(int, a=$) | @["a"] | @["a"] = $; Data($) | @.x | @.x = $
types.SimpleNamespace(x=$) | @.x | @.x = $
types.SimpleNamespace(x=$) | getattr(@, "y", @.x) | @.y = $
new_class(x=staticmethod($)) | @.x | @.x = staticmethod($); module(x=$) | @.x | @.x = $
new_class(x=staticmethod($))() | @.x | @.x = $
new_class(x=staticmethod($))() | @.x | type(@).x = staticmethod($)
new_class(new_class(x=staticmethod($)))() | @.x | type(@).x = staticmethod($)
new_class(x=staticmethod($))() | @.x | @.__class__ = new_class(x=staticmethod($))
with_attribute(new_class()(), $) | @.x | type(@).x = property(lambda _, x=$: x)
new_class(x=property(lambda _, x=$: x))() | @.x | type(@).x = staticmethod($)
new_class(__call__=lambda _, x=$: x)() | @() | type(@).__call__ = lambda _, x=$: x
new_class(__getitem__=lambda _, k, x=$: x)() | @[0] | type(@).__getitem__ = lambda _, k, x=$: x
new_class(x=functools.cached_property(lambda _, x=$: x))() | @.x | @.x = $
module(__getattr__=lambda _, x=$: x) | @.x | @.__getattr__ = lambda _, x=$: x
with_attribute(new_class(__slots__=["x"])(), $) | @.x | @.x = $
with_attribute(member(), $) | @.x | @.x = $; with_attribute(member(), $) | type(@).WATER.x | @.x = $
with_attribute(type(member()), [$]).ICE | @.x[0] | type(@).x = [$]
enum.Enum("Listed", dict(A=[$])).A | @.value[0] | @.value[0] = $
with_attribute(lambda: 0, $) | @.x | @.x = $; with_attribute(KeyError(), $) | @.x | @.x = $
with_attribute(functools.partial(first), $) | @.x | @.x = $
with_attribute(new_class(Empty)(), $) | @.x | @.x = $
new_class(Exception, x=[$]) | @.x[0] | @.x = [$]
collections.namedtuple("Made", "x", defaults=[$]) | @().x | @.__new__.__defaults__ = ($,)
closed($) | @() | @.__closure__[0].cell_contents = $; (lambda x=$: x) | @() | @.__defaults__ = ($,)
(lambda *, x=$: x) | @() | @.__kwdefaults__["x"] = $; variable($) | @.get() | @.set($)
functools.partial(first, value=$) | @() | @.keywords["value"] = $
functools.cache(closed($)) | @() | @.__wrapped__.__closure__[0].cell_contents = $
functools.cache(closed($)) | @() | refill(@, $)
types.MappingProxyType(dict(a=$)) | @["a"] |; slice($) | @.stop |
[$].__getitem__ | @(0) | @.__self__[0] = $
"""
# As above, for what gives a number. A change without `@` is another object in its place.
LEAVES = """
1.0 | @ | 3.0; 1 | @ * np.int8(100) * 2 | 1.0; 0.0 | math.copysign(1, @) | -0.0
0.1 | @ + np.float32(1) | np.float64(0.1); True | @ + @ | np.True_; 1 | 2**@ | -1
np.ones(2) | @[1] | @[1] = 3; np.ones(2000) | @[1] | @[1] = 3; np.ones(4) | len(@) | @.resize(2, 2)
np.eye(2)[:, ::-1] * [1, 2] | @.flatten("A")[1] | np.asfortranarray(np.eye(2)[:, ::-1] * [1, 2])
{1: 0} | next(iter(@)) * np.int8(100) * 2 | {1.0: 0}; {1: 0, 2: 0} | next(iter(@)) | @[1] = @.pop(1)
{0, 8} | next(iter(@)) | @.clear(), @.add(8), @.add(0); {1} | sum(@) | @.add(2); "a" | len(@) | "ab"
range(0) | @.start | range(3, 3); bytearray(1) | @[0] | @[0] = 3; None | @ is None | ...
new_class()() | bool(@) | type(@).__bool__ = lambda _: False
new_class()() | @ == 1 | type(@).__eq__ = lambda *_: True
new_class()() | hasattr(@, "x") | @.x = 1; member() | hasattr(@, "x") | @.x = 1
new_class()() | callable(@) | type(@).__call__ = first; member() | @.value | @._value_ = 3
new_class(abc.ABC) | isinstance(1, @) | @.register(int)
(lambda: 1) | @() | @.__code__ = (lambda: 3).__code__
(lambda: 1) | len(@.__name__) | @.__name__ = "f"
(lambda: 1) | len(@.__doc__ or "") | @.__doc__ = "f"
[[1]] * 2 | @[0] is @[1] | [[1], [1]]; [np.ones(1)] * 2 | @[0] is @[1] | [np.ones(1), np.ones(1)]
[Record(1)] * 2 | @[0] is @[1] | [Record(1), Record(1)]
np.sin | @(0.0) | np.cos; max | @(1, 2) | min; np.float32 | @(0.1) | float
np.dtype("f4") | @.itemsize | np.dtype("f8")
np.polynomial.Polynomial([1]) | @.coef[0] | @.coef[0] = 3
"""
TASKS = [
    ("", "o{}"),
    (", given", "given"),
    (", *, default=lambda: o{}", "default()"),
]


def write(seed):
    rng = random.Random(seed)
    chain = [_parts(rng, LEAVES), *(_parts(rng, HOLDERS) for _ in range(rng.randint(0, 2)))]
    made = [f"o{n} = {make.replace('$', f'o{n - 1}')}" for n, (make, _, _) in enumerate(chain)]
    parameter, reach = (text.format(len(chain) - 1) for text in rng.choice(TASKS))
    for _, step, _ in reversed(chain):
        reach = step.replace("@", reach)
    lines = [
        *made,
        f"def arguments():\n    return [o{len(chain) - 1}] * {'given' in parameter}",
        f"def change():\n{indented(_change(chain, rng))}"
        f"async def task(site, real, out{parameter}):",
        "    if await site.read(real) < 0:",
        f"        site.write(out, 1000 * await site.read(out) + ({reach}))",
    ]
    real = with_one_unusual(rng, [1], -1, seed % SITES, float)
    return Trial(HEAD + "\n".join(lines) + "\n", [real, np.zeros(SITES)])


def _parts(rng, table):
    return [part.strip() for part in rng.choice(listed(table)).split("|")]


def _change(chain, rng):
    """Change the number in place, or else put a changed copy into one of its holders."""
    (make, _, change), *holders = chain
    if "@" in change and rng.random() < 0.5:
        return [change.replace("@", "o0")]
    lines = [f"new = {make}", change.replace("@", "new")] if "@" in change else [f"new = {change}"]
    for n, (make, _, change) in enumerate(holders, 1):
        if change and rng.random() < 0.7:
            return [*lines, change.replace("@", f"o{n}").replace("$", "new")]
        lines.append(f"new = {make.replace('$', 'new')}")
    return [*lines, f"globals()['o{len(holders)}'] = new"]
