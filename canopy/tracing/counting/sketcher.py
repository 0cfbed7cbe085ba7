"""The tracer of a sketch, which goes on where an ordinary one refuses."""

import itertools
import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from canopy.ir.operations import F64, Parameter
from canopy.lattice import values
from canopy.tracing.budget import CALL
from canopy.tracing.signals import Untraceable, place_of, user_frame
from canopy.tracing.tracer import Path, Tracer
from canopy.tracing.values.lifting import from_elements, leaves, map_leaves
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced, part_of
from canopy.tracing.values.uniform import Uniform

T = TypeVar("T")

_FIRST_SLOT = sys.maxsize // 2  # of the made-up values, beyond any real parameter's


class Sketcher(Tracer):
    """Gives made-up values for the calls that have no rule. `gap` names the first work left out."""

    keeps_loops = False

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.gap = ""
        self._slots = itertools.count(_FIRST_SLOT)

    def leave_out(self, what: str) -> None:
        self.gap = self.gap or f"{what} ({place_of(user_frame())})"

    def tick(self) -> None:
        """Pay for a step that adds nothing to the graph, so that a wait for other sites ends."""
        self._budget.spend(CALL)

    def keep(self, value: Any) -> None:
        """Count the arithmetic behind a value that leaves the graph, as if it were a result."""
        for leaf in leaves(value):
            if isinstance(leaf, Traced):
                self.path.escaped += leaf.parts()

    def seed(self) -> int:
        """A new one each time, and the same on paths that begin alike."""
        return next(self._slots) - _FIRST_SLOT

    def made_up(self, sample: Any) -> Any:
        """A value of the same form, whose floats may be anything."""
        if isinstance(sample, tuple | list):
            return getattr(sample, "_make", type(sample))(map(self.made_up, sample))
        if not isinstance(sample, np.ndarray | np.generic | float | complex):
            return sample
        array = np.asarray(sample)
        if not values.is_numeric(array.dtype) or array.dtype.kind not in "fc":
            return super().call(np.array, sample) if array.ndim else sample
        graph, part = self.graph, part_of(array.dtype)
        slots = itertools.islice(self._slots, array.nbytes // part.itemsize)
        refs = [graph.cast(graph.emit(Parameter(F64, slot)), F64, part) for slot in slots]
        return from_elements(self, refs, array.shape, array.dtype, type(sample) in (float, complex))

    def on_samples(
        self, function: Callable[..., Any], args: Any, kwargs: Any, is_free: bool = False
    ) -> Any:
        """What a pure function gives, in form only."""
        self.tick()
        self.keep((args, kwargs))
        args, kwargs = map_leaves(_sample, (args, kwargs))
        if function is np.arange:  # a sample could make it any length
            args, kwargs = [1.0], {}
        with np.errstate(all="ignore"):
            result = function(*args, **kwargs)
        if not (is_free or result is None or "out" in kwargs):  # those two only store
            self.leave_out(f"the call of {function.__name__}")
        return self.made_up(result)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self.in_rule:
            return super().call(function, *args, **kwargs)
        if any(isinstance(leaf, Shapeless) for leaf in leaves((args, kwargs))):
            args, kwargs = map_leaves(_guessed, (args, kwargs))
        signals = len(self.signals)
        try:
            return super().call(function, *args, **kwargs)
        except Untraceable:
            self.tick()  # that of a task too long stands
            del self.signals[signals:]
        return self.on_samples(function, args, kwargs, is_free=function is round)

    def explore(self, run: Callable[[], T], like: Path) -> list[tuple[Path, T | None]]:
        first = next(self._slots)

        def follow() -> T:
            self._slots = itertools.count(first)  # paths that begin alike get the same values
            result = run()
            self.path.formatted = None
            return result

        return super().explore(follow, like)


class LoopCutter(Sketcher):
    """Ends every loop: a test that a path has met before gives the opposite of what it last did."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.has_cut = False
        self._outcomes: dict[int, tuple[Path, dict[Hashable, bool]]] = {}  # by the path's id

    def decide(self, condition: int) -> bool:
        path, frame = self.path, user_frame()
        if frame is None or self.graph.value(condition) is not None:
            return super().decide(condition)
        _, outcomes = self._outcomes.setdefault(id(path), (path, {}))
        # By its place in the source, since Python compiles the test of a `while` twice.
        code = frame.f_code
        test = code, next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        if test in outcomes:
            self.leave_out("the later passes of a loop")
            self.has_cut = True
            path.escaped.append(condition)
            outcomes[test] = not outcomes[test]
        else:
            outcomes[test] = super().decide(condition)
        return outcomes[test]


class Shapeless:
    """The base of the stand-ins for things of which not even the form is known."""

    _tracer_: Sketcher

    def __init__(self, tracer: Sketcher) -> None:
        object.__setattr__(self, "_tracer_", tracer)
        tracer.tick()


def guess(tracer: Sketcher) -> Any:
    """What stands for a `Shapeless` that the task computes with: one number."""
    tracer.leave_out("whatever made a value from outside the task")
    return tracer.made_up(0.5)


def _guessed(leaf: Any) -> Any:
    return guess(leaf._tracer_) if isinstance(leaf, Shapeless) else leaf


def _sample(leaf: Any) -> Any:
    """A real value of the same form. A square matrix is positive definite, as some calls need."""
    if isinstance(leaf, Shapeless):
        return 0.5
    if not isinstance(leaf, Symbolic):
        return leaf
    known = leaf.value if isinstance(leaf, Uniform) else leaf.constant()
    if known is not None:
        return known.copy() if isinstance(known, np.ndarray) else known
    sample = np.full(leaf.shape, 0.5 if leaf.dtype.kind in "fc" else 1, leaf.dtype)
    if leaf.ndim > 1 and leaf.shape[-1] == leaf.shape[-2] and leaf.dtype.kind in "fc":
        sample += np.eye(leaf.shape[-1], dtype=leaf.dtype)
    return sample if leaf.is_array else leaf.kind(sample)
