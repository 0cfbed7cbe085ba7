"""What an engine puts behind a `Site`: it carries out the calls that the site has checked."""

import abc
import math
import numbers
import operator
from collections.abc import Callable, Generator
from typing import Any, NoReturn, TypeVar

import attrs
import numpy as np

from canopy.base.errors import CanopyError
from canopy.lattice import values
from canopy.lattice.domain import Domain
from canopy.lattice.offset import Coords
from canopy.lattice.sets import Where
from canopy.lattice.view import View

T = TypeVar("T")

AWAITED_TWICE = "One read was awaited twice. Keep its value instead."
FORGOT_AWAIT = (
    "A read, or a call of an async helper, was not awaited.\n"
    "  wrong:  value = site.read(field)        helper(site)\n"
    "  right:  value = await site.read(field)  await helper(site)\n"
    "The same goes for site.gather."
)


@attrs.frozen
class At:
    """Absolute coordinates, not yet wrapped."""

    coords: tuple[Any, ...]


Destination = None | Where | At  # None is the site itself
Request = tuple[View, Destination]


class Executor(abc.ABC):
    """The state of one site's task. It computes with real values, or with traced ones."""

    __slots__ = ("coords", "domain", "in_trial", "unawaited")
    index: int  # in C order

    def __init__(self, domain: Domain, coords: Coords) -> None:
        self.domain, self.coords = domain, coords
        self.unawaited = 0  # reads
        self.in_trial = False

    @abc.abstractmethod
    def fetch(self, requests: list[Request]) -> Generator[Any, Any, list[Any]]:
        """The values, in at most one suspension."""

    @abc.abstractmethod
    def store(self, view: View, destination: Destination, value: Any, verb: int) -> None:
        """`verb` is a position among the `writes.VERBS`."""

    @abc.abstractmethod
    def draw(self, normal: bool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any: ...

    @abc.abstractmethod
    def retry(self, trial: Callable[[], tuple[Any, T]], limit: int) -> T: ...

    @abc.abstractmethod
    def work(self, flops: Any) -> None:
        """`flops` is yet to be checked."""

    def array(self, value: Any, what: str) -> Any:
        """`value` as this executor's kind of array."""
        return values.numbers(value, what)

    def stack(self, parts: list[Any]) -> Any:
        return np.array(parts)

    def step(self, where: Any) -> Destination:
        """Where an offset leads."""
        if isinstance(where, Coords):
            raise CanopyError(
                "site.coords is a position, but `where` is an offset from this site.\n"
                "  wrong:  site.read(field, site.coords + step)\n"
                "  right:  site.read(field, step)  or  site.read(field, at=site.coords + step)"
            )
        try:
            offset = tuple(map(operator.index, where))
        except TypeError:
            offset = ()
        if len(offset) != self.domain.ndim:
            raise CanopyError(
                f"`where` must be a map or an offset of {self.domain.ndim} ints, such as "
                f"site.grid.axes[0]; not {where!r}."
            )
        offset = self.domain.geometry.shortened(offset)
        return offset if any(offset) else None

    def check_finished(self) -> None:
        if self.unawaited:
            raise CanopyError(FORGOT_AWAIT)


def checked_work(flops: Any) -> float:
    amount = flops[()] if isinstance(flops, np.ndarray) else flops
    if not isinstance(amount, numbers.Real | np.bool_) or not 0 <= float(amount) < math.inf:
        raise CanopyError(f"site.work needs a finite count of flops from 0 up, not {flops!r}.")
    return float(amount)


class Read:
    """A read that has yet to be awaited. Using it as a value is the classic slip."""

    __slots__ = ("_executor", "_pack", "_requests")

    def __init__(
        self, executor: Executor, requests: list[Request], pack: Callable[[list[Any]], Any]
    ) -> None:
        self._executor, self._pack = executor, pack
        self._requests: list[Request] | None = requests
        executor.unawaited += 1

    def __await__(self) -> Generator[Any, Any, Any]:
        requests, self._requests = self._requests, None
        if requests is None:
            raise CanopyError(AWAITED_TWICE)
        self._executor.unawaited -= 1
        return self._pack((yield from self._executor.fetch(requests)))

    def _misused(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise CanopyError(FORGOT_AWAIT)

    # Every other misuse is an error of Python's own, which `diagnostics` explains.
    __array__ = __array_ufunc__ = __getitem__ = __bool__ = __float__ = __eq__ = _misused
    __hash__ = object.__hash__
