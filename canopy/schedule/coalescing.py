"""The settings of a job's coalescing, and their form as text."""

import contextlib
import difflib
import functools
from collections.abc import Callable
from typing import Any, NoReturn

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from canopy.base.errors import CanopyError
from canopy.lattice.box import Ints, whole_number

SWITCHES = "distinct", "keep", "combine", "offload", "overlap"  # together they are "modern"
MOST_HOPS = 3

_NUMBERS = "hops", "buffer_bytes"
_WORDS = *SWITCHES, *_NUMBERS, "modern", "default"
_EXAMPLE = 'Write, for example, "distinct,hops=2" or "modern".'


class AsksWhere(BaseException):
    """A user's policy has asked where some blocks are, which were to stand for others too."""


class Blocks:
    """What a user's policy is given: arrays with an entry for each value that is to move.

    A *batch* is all that one node reads from one owner in one round, or all that it writes there.
    The blocks come batch by batch, each batch whole, with its sites in C order.
    """

    def __init__(self, count: int, column: Callable[[str], NDArray[Any]]) -> None:
        """A policy seldom looks at all of the arrays, so each is made when it first does."""
        self._count, self._column = count, column

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"Blocks(batch={self.batch!r}, nbytes={self.nbytes!r}, is_write={self.is_write!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has its arrays, and not what they are made from."""
        made = {}
        with contextlib.suppress(AsksWhere):
            for name in "batch", "nbytes", "is_write", "node", "owner", "site":
                made[name] = getattr(self, name)
        return Blocks, (self._count, _nowhere), made

    @functools.cached_property
    def batch(self) -> Ints:
        """Counted from 0."""
        return self._column("batch")

    @functools.cached_property
    def nbytes(self) -> Ints:
        return self._column("nbytes")

    @functools.cached_property
    def is_write(self) -> NDArray[np.bool_]:
        return self._column("is_write")

    @functools.cached_property
    def node(self) -> Ints:
        return self._column("node")

    @functools.cached_property
    def owner(self) -> Ints:
        return self._column("owner")

    @functools.cached_property
    def site(self) -> Ints:
        """The index, in C order, of the site that asks."""
        return self._column("site")


def _nowhere(_: str) -> NoReturn:
    raise AsksWhere


def _switch(value: Any, name: str) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise CanopyError(f"{name} is True or False, not {value!r}.")
    return bool(value)


def _hops(value: Any) -> int:
    if whole_number(value, "hops") > MOST_HOPS:
        raise CanopyError(f"hops is 1, 2 or {MOST_HOPS}, not {value}.")
    return int(value)


def _buffer_bytes(value: Any) -> int | None:
    return None if value is None else min(whole_number(value, "buffer_bytes"), 1 << 62)


@attrs.frozen(kw_only=True)
class Coalescing:
    """How a job's nodes turn their sites' remote accesses into transfers.

    With no setting it is the ACPMAPS paper's scheme. `str()` gives the text that `Job` also takes.
    `transfers` is a user's policy: it takes `Blocks` and gives each a number from 0 up, and those
    of one batch with one number travel together.
    """

    distinct: bool = False
    keep: bool = False
    combine: bool = False
    offload: bool = False
    overlap: bool = False
    hops: int = attrs.field(default=1, converter=_hops)
    buffer_bytes: int | None = attrs.field(default=None, converter=_buffer_bytes)
    transfers: Callable[[Blocks], ArrayLike] | None = None

    def __attrs_post_init__(self) -> None:
        for name in SWITCHES:
            object.__setattr__(self, name, _switch(getattr(self, name), name))
        if self.transfers is not None and not callable(self.transfers):
            raise CanopyError(f"transfers is a function of the blocks, not {self.transfers!r}.")
        if self.transfers is not None and self.hops > 1:
            raise CanopyError(
                "A policy of your own cannot go with hops, whose stops would merge its transfers "
                "again.\nLeave out hops."
            )

    def __str__(self) -> str:
        words = [name for name in SWITCHES if getattr(self, name)]
        words = ["modern"] if len(words) == len(SWITCHES) else words
        words += [f"hops={self.hops}"] * (self.hops > 1)
        words += [f"buffer_bytes={self.buffer_bytes}"] * (self.buffer_bytes is not None)
        if self.transfers is not None:
            words.append(getattr(self.transfers, "__name__", type(self.transfers).__name__))
        return ",".join(words) or "default"


PAPERS = Coalescing()


def shares_reads(coalescing: Coalescing) -> bool:
    """Whether one block may serve several reads."""
    return coalescing.distinct or coalescing.keep


def reshapes_transfers(coalescing: Coalescing) -> bool:
    """Whether a whole job's transfers are still merged or cut, once each node has made its own."""
    return coalescing.hops > 1 or coalescing.buffer_bytes is not None


def tells_values_apart(coalescing: Coalescing) -> bool:
    """Whether it matters which field an access is to, and not only how many bytes it has."""
    return shares_reads(coalescing) or coalescing.combine or coalescing.offload


def coalescing_of(given: Any) -> Coalescing:
    """What `Job(coalescing=...)` means."""
    if given is None or isinstance(given, Coalescing):
        return given or PAPERS
    if isinstance(given, str):
        return _parsed(given)
    if callable(given) and given is not Coalescing:
        return Coalescing(transfers=given)
    raise CanopyError(
        f"coalescing is text, a canopy.Coalescing or a function, not {given!r}.\n{_EXAMPLE}"
    )


def _parsed(text: str) -> Coalescing:
    settings: dict[str, Any] = {}
    for word in filter(None, map(str.strip, text.replace("+", ",").split(","))):
        name, equals, value = map(str.strip, word.partition("="))
        name = name.lower().replace("-", "_")
        if name not in _WORDS:
            close = difflib.get_close_matches(name, _WORDS, 1)
            raise CanopyError(
                f"Coalescing has no setting {name!r}."
                + "".join(f" Did you mean {x}?" for x in close)
                + f"\nIts settings are {', '.join(_WORDS)}."
            )
        if name in _NUMBERS:
            if not (value.isascii() and value.isdigit() and len(value) < 100):
                raise CanopyError(f"{name} takes a whole number, but has {word!r}.\n{_EXAMPLE}")
            if settings.setdefault(name, int(value)) != int(value):
                raise CanopyError(f"{name} is given twice in {text!r}. Keep one.")
        elif equals:
            raise CanopyError(f"{name} takes no value, but has {word!r}.\n{_EXAMPLE}")
        elif name != "default":
            settings |= dict.fromkeys(SWITCHES if name == "modern" else [name], True)
    return Coalescing(**settings)
