"""The kinds of operation. Each gives one scalar of its `dtype`, from the values in `args`.

Those with a `size` give an array instead, which a `Pick` takes apart.
They are tuples, which are quick to make and to hash; `name` keeps two kinds from being equal.
"""

from typing import Any, NamedTuple

import numpy as np

DType = np.dtype[Any]
Refs = tuple[int, ...]
Nest = tuple[int, ...]  # a number for each loop that an operation is in, the outermost first

BOOL, I64, U64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.uint64)
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)


class Const(NamedTuple):
    dtype: DType
    value: Any
    args: Refs = ()
    name: str = "const"


class Apply(NamedTuple):
    """One of the `primitives`, on arguments that all have the type `operands`."""

    dtype: DType
    name: str
    args: Refs
    operands: DType


class MultiplyAdd(NamedTuple):
    """`a * b + c`, rounded once or twice."""

    dtype: DType
    args: Refs
    name: str = "fma"


class Select(NamedTuple):
    """The second argument where the first is true, and else the third."""

    dtype: DType
    args: Refs
    name: str = "select"


class Call(NamedTuple):
    """A quick value, but for the sites where the real task's own `function` must give it.

    That is a ufunc, or a function of `math`, which stands for the C library's. A complex argument
    is two `inputs`, and `part` picks from a complex result.
    """

    dtype: DType
    args: Refs
    function: Any
    part: int | None = None
    name: str = "call"

    @property
    def where(self) -> int:
        """True at the sites that call the function."""
        return self.args[0]

    @property
    def quick(self) -> int:
        return self.args[1]

    @property
    def inputs(self) -> Refs:
        return self.args[2:]


class Refined(NamedTuple):
    """Its argument, which is a more careful way to the `textbook` value.

    Only the argument is computed, and only the textbook's steps count as the task's work.
    With `keeps_infinity`, the two differ only where the textbook has NaN for an infinity.
    """

    dtype: DType
    args: Refs
    textbook: int
    keeps_infinity: bool = False
    name: str = "refined"


class Cast(NamedTuple):
    dtype: DType
    args: Refs
    source: DType
    name: str = "cast"


class Coordinate(NamedTuple):
    """The site's position along an axis."""

    axis: int
    extent: int
    dtype: DType = I64
    args: Refs = ()
    name: str = "coord"


class Load(NamedTuple):
    """One real number of the field in `slot`: the site's own, or that at a program's address."""

    dtype: DType
    slot: int
    number: int
    address: int | None = None
    args: Refs = ()
    name: str = "load"


class Fetch(NamedTuple):
    """A load through the argument: a C-order index in the field's grid, or -1 for no site.

    It stays in its `nest`. For a back end, `tables` has the field's *rows*, and on ranks their
    directory. If it `stalls`, a site that finds no row makes no more trips through any loop.
    """

    dtype: DType
    args: Refs
    slot: int
    number: int
    nest: Nest = ()
    tables: tuple[int, ...] = ()
    stalls: bool = False
    name: str = "fetch"


class Position(NamedTuple):
    """The site's place in C order, among those that this process holds."""

    dtype: DType = I64
    args: Refs = ()
    name: str = "position"


class Append(NamedTuple):
    """Add an entry of some `kind` to the site's part of a `log`. It gives the new count of entries.

    The log is that of the field in a slot, or None for that of all accesses. For a back end,
    `tables` has the log's arrays.
    """

    args: Refs
    log: int | None
    kind: int
    tables: tuple[int, ...] = ()
    dtype: DType = I64
    name: str = "append"

    @property
    def before(self) -> int:
        """The count of entries so far."""
        return self.args[0]

    @property
    def position(self) -> int:
        return self.args[1]

    @property
    def where(self) -> int:
        """True at the sites that add the entry."""
        return self.args[2]

    @property
    def target(self) -> int:
        """A C-order index, or -1 for no site."""
        return self.args[3]

    @property
    def values(self) -> Refs:
        return self.args[4:]


class Parameter(NamedTuple):
    """A scalar that the host passes in. An integer may be promised to lie within `bounds`."""

    dtype: DType
    slot: int
    bounds: tuple[int, int] | None = None
    args: Refs = ()
    name: str = "param"


class Lookup(NamedTuple):
    """One of the `parts` of an element of a table that the host passes in, by its position."""

    dtype: DType
    args: Refs
    slot: int
    parts: int
    part: int
    name: str = "table"


class UnknownInput(NamedTuple):
    """In a prediction, an `input` that has no value. Code that needs it cannot run."""

    dtype: DType
    args: Refs
    input: Parameter | Lookup
    name: str = "unknown"


class Draw(NamedTuple):
    """A uniform number, from one `half` of the site's random block with the argument's number."""

    dtype: DType
    args: Refs
    half: int
    name: str = "uniform"


class Array(NamedTuple):
    """Its arguments, side by side in a site's own memory."""

    dtype: DType
    args: Refs
    name: str = "array"

    @property
    def size(self) -> int:
        return len(self.args)


class Put(NamedTuple):
    """The array that it is given, but with a new value at a position inside, at some sites."""

    dtype: DType
    args: Refs  # the array, the position, where, and the value
    size: int
    name: str = "put"


class Routine(NamedTuple):
    """An array that one of the `routines` works out, by loops, from the arrays in `args`."""

    dtype: DType
    args: Refs
    what: str
    form: tuple[int, ...]  # such as the extents; each routine says what they mean
    size: int
    name: str = "routine"


class Pick(NamedTuple):
    """The element of an array at a position, which must lie inside it."""

    dtype: DType
    args: Refs
    name: str = "pick"


class Loop(NamedTuple):
    """Each site that enters makes a trip, and then more for as long as `again` holds there.

    Its *body* is all that depends on what it carries from trip to trip. It gives true at the sites
    that its `limit` has stopped. A cost takes it to make so many `trips`, unless they are None.
    """

    args: Refs
    nest: Nest  # with its own number last
    types: tuple[DType, ...]  # of the values that it carries
    limit: int | None = None
    trips: int | None = None
    dtype: DType = BOOL
    name: str = "loop"

    @property
    def enters(self) -> int:
        return self.args[0]

    @property
    def again(self) -> int:
        return self.args[1]

    @property
    def starts(self) -> Refs:
        """What it carries into the first trip."""
        return self.args[2::2]

    @property
    def nexts(self) -> Refs:
        """What a trip leaves for the next."""
        return self.args[3::2]


class Carried(NamedTuple):
    """One of a `Loop`'s values, as a trip finds it. The argument is its start."""

    dtype: DType
    args: Refs
    nest: Nest
    position: int
    bounds: tuple[int, int] | None = None  # within which an integer is promised to stay
    size: int = 0  # of an array
    name: str = "carried"


class Outcome(NamedTuple):
    """One of the values of the argument, a `Loop`, after the site's last trip."""

    dtype: DType
    args: Refs
    position: int
    size: int = 0  # of an array
    name: str = "outcome"


Operation = (
    Const
    | Apply
    | MultiplyAdd
    | Select
    | Call
    | Refined
    | Cast
    | Coordinate
    | Load
    | Fetch
    | Position
    | Append
    | Parameter
    | Lookup
    | UnknownInput
    | Draw
    | Array
    | Put
    | Routine
    | Pick
    | Loop
    | Carried
    | Outcome
)

# These need nothing but their arguments, and so may be worked out sooner, or at another site.
PURE = (Apply, MultiplyAdd, Select, Cast, Refined)
