"""The state of one trace: its graph, its run-time inputs, and the path being followed."""

import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

import attrs

from canopy.base.errors import CanopyError
from canopy.ir.builder import Builder
from canopy.ir.graph import TRUE
from canopy.ir.operations import BOOL, I64, DType, Nest, Refs
from canopy.task.operands import failed_instruction, last_entry
from canopy.tracing.budget import CALL, Budget
from canopy.tracing.causes import CAUGHT, Cause
from canopy.tracing.guards import Guards
from canopy.tracing.notices.rereads import Repeat, Touch
from canopy.tracing.notices.widening import Promotion
from canopy.tracing.obstacles import is_recursing, too_many_paths
from canopy.tracing.offsets import UsedOffsets
from canopy.tracing.signals import CannotMerge, Namespace, Signal, Untraceable

T = TypeVar("T")

MAX_PATHS = 512
MAX_DECISIONS = 128
_DEEP = 8  # decisions

# Besides the `if`s of the source, these can turn out to need separate paths.
ALIASES = "aliases"  # arrays that a traced index picks, once one of them is written to
BOOLS = "bools"  # Python's truth values, in a task with no source that says `is True`
TYPES = "types"  # the cases of a number of several types, once an array made with it is written to
IDENTITIES = "identities"  # arrays and tuples, in a task that asks which of two it has
NUMBERS = "numbers"  # likewise, in one that asks it of numbers
ZEROS = "zeros"  # no branch: a task that would show how zeros are folded gets a strict builder
OFFSETS = "offsets"  # no branch: a task that computes with an `Offset` gets it as a constant
POWERS = "powers"  # no branch: an `a ** b` that must be an int fails where it is a float
PRODUCTS = "products"  # no branch: a task with many dense products gets a routine for each
NOTED = "noted"  # no branch: a task whose accesses or work fit no fixed pattern has them noted
PLUMBED = "plumbed"  # no branch: a recursion has been followed to its end
UNROLLED = "unrolled"  # loops are traced trip by trip, and arms with reads or work apart

LONG_TRACE = 6000  # operations, which take LLVM most of a second
MANY_CALLS = 12_000  # of operators and NumPy, which take as long to trace
MANY_ADDRESSES = 24  # computed ones

_ABOUT_VALUES = (ArithmeticError, AssertionError, LookupError, UnboundLocalError, ValueError)


class Arm(NamedTuple):
    """An arm of an `if` that is traced together with its other arm."""

    branch: Hashable
    active: int


class Key(NamedTuple):
    """Names a value that a site keeps beside the task's variables, and that loops carry."""

    name: Hashable
    dtype: DType = I64
    initial: int = 0


DRAWS = Key("draws")


@attrs.define
class Path:
    """One way through the `if`s that could not be merged on the spot: a task's, or one trip's."""

    reached: int = TRUE  # true at the sites that come this way
    facts: dict[int, bool] = attrs.Factory(dict)
    nest: Nest = ()
    inherit: Callable[[Key], int] = lambda key: key.initial  # the value before this path
    script: list[bool] = attrs.Factory(list)
    state: dict[Key, int] = attrs.Factory(dict)
    fails: int = 0
    memory_bytes: int = 0
    loops: int = 0  # that it has begun
    decisions: list[tuple[int, bool]] = attrs.Factory(list)
    arms: list[Arm] = attrs.Factory(list)
    formatted: str | None = None  # the place where a traced value was turned into text
    touches: list[Touch | Repeat] = attrs.Factory(list)
    escaped: list[int] = attrs.Factory(list)  # in a sketch, the refs that left the graph

    def recall(self, key: Key) -> int:
        return self.state[key] if key in self.state else self.inherit(key)


@attrs.define
class Progress:
    """What has been traced so far, repeats included. So a stretch adds the same on any path."""

    operations: int = 0
    calls: int = 0
    addresses: int = 0  # calls that have computed some
    offsets: int = 0  # computed ones
    decisions: int = 0

    def since(self, earlier: "Progress") -> "Progress":
        return Progress(*map(operator.sub, attrs.astuple(self), attrs.astuple(earlier)))


class Tracer:
    """Follows a task along each of its paths, and builds one graph and one set of guards.

    `forked` names the branches that must be separate paths, and the loops that need special care.
    """

    keeps_loops = True

    def __init__(
        self,
        dispatch: Callable[..., Any],
        on_fork: Callable[[], None],
        forked: set[Hashable],
        budget: Budget,
    ) -> None:
        self._dispatch, self.on_fork, self.forked, self._budget = dispatch, on_fork, forked, budget
        self.progress = Progress()
        self.graph = Builder(watch=self._grow, strict=ZEROS in forked)
        self.shows_zeros = False
        self.first_slots: dict[Hashable, int] = {}  # by grid: the first field read there with `at`
        self.powers: dict[int, set[Hashable]] = {}  # by where an exponent is negative, its places
        self.returned_powers: set[Hashable] = set()  # those that may make a float of the result
        self.guards = Guards()
        self.path = Path()
        self.scalars: list[str] = []
        self.tables: list[str] = []
        self.offsets = UsedOffsets(self.guards)
        self.origins: dict[Any, tuple[Any, tuple[int, ...]]] = {}  # ref: parameter and index
        # Arrays that a merge has copied: a later write in place would miss the copy.
        self.entangled: dict[int, tuple[Any, Hashable]] = {}
        # Arrays whose order in memory is not the same at all sites.
        self.unordered: dict[int, tuple[Any, Hashable]] = {}
        self.signals: list[Signal] = []
        self.nests: dict[Hashable, Nest] = {}  # by the place on a path at which a loop begins
        self.trip_paths: dict[Nest, list[Refs]] = {}  # a loop's arguments, if it took one path only
        self.trip_bytes: dict[Nest, int] = {}
        self.fixed_trips = 1  # how often the loops of fixed length go through the current line
        self.rolled: list[Hashable] = []  # the loops that could also have been unrolled
        self.context: dict[Any, Any] = {}  # the context variables that the site has set
        self.indices: dict[int, int] = {}  # ref: the plain int that it was last found to be
        self.in_rule = False  # if so, a call is a step of a rule and not the task's own
        self.in_products = 0  # the operations of dense products that were written out
        self.in_arrays = 0  # the numbers that routines take and give
        self.precisions: set[DType] = set()  # of the fields that have been accessed
        self.promotions: list[Promotion] = []
        self._paths = 0
        self._is_plumbing = False

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._budget.spend(CALL)
        self.progress.calls += 1
        if self.progress.calls == MANY_CALLS // 4 and self.keeps_loops:
            self.on_fork()
        return self._dispatch(self, function, args, kwargs)

    def _grow(self, size: int) -> None:
        self._budget.grow(size)
        self.progress.operations += 1
        if size == LONG_TRACE and self.keeps_loops:
            self.on_fork()  # in the rewritten source, a loop can stay one

    def skim(self, operations: int) -> None:
        """Pay for so many that the graph has made at once."""
        self._budget.spend(operations // 4)
        self.progress.operations += operations

    def note_address(self) -> None:
        """A call on the site has computed one, or several."""
        self.progress.addresses += 1
        if self.progress.addresses == MANY_ADDRESSES and self.keeps_loops:
            self.on_fork()

    @property
    def active(self) -> int:
        """Of the sites on this path, those that run the current line."""
        return self.path.arms[-1].active if self.path.arms else TRUE

    def require(self, condition: int, cause: Cause = CAUGHT) -> None:
        """Where `condition` is false the graph does not hold, and the real task must decide.

        `cause` is what the user is told if that raises nothing.
        """
        broken = self.graph.both(self.active, self.graph.negate(condition))
        self.path.fails = self.graph.either(self.path.fails, broken)

    def decide(self, condition: int) -> bool:
        """Pick an outcome for `bool(condition)`. `explore` comes back for the other."""
        graph, path = self.graph, self.path
        self._budget.spend(CALL)
        if graph.value(condition) is not None:
            return bool(condition)
        if condition in path.facts:
            return path.facts[condition]
        self.on_fork()
        depth = len(path.decisions)
        if depth >= MAX_DECISIONS or self._paths >= MAX_PATHS:
            raise too_many_paths(MAX_PATHS, is_one_path=depth >= MAX_DECISIONS)
        self.progress.decisions += 1
        outcome = path.script[depth] if depth < len(path.script) else self._first_outcome()
        path.decisions.append((condition, outcome))
        path.facts[condition], path.facts[graph.negate(condition)] = outcome, not outcome
        path.reached = graph.both(path.reached, condition if outcome else graph.negate(condition))
        return outcome

    def _first_outcome(self) -> bool:
        """Path by path, an endless recursion would take quadratic time. So one path plumbs it."""
        has_gone_on = self.path.script[-_DEEP:] == [False] * _DEEP
        if has_gone_on and PLUMBED not in self.forked and is_recursing():
            self._is_plumbing = True
        return not self._is_plumbing

    def insist_on_paths(self, branch: Hashable) -> None:
        """Trace again with `branch` forked, unless it is."""
        if branch not in self.forked:
            raise CannotMerge(branch)

    def leave_merged_arm(self) -> None:
        """Call this before something that cannot be done under a condition."""
        if self.path.arms:
            raise CannotMerge(self.path.arms[0].branch)

    def paths(self, like: Path) -> Iterator[Path]:
        """Each path in turn, true arms first. Follow it, and call `end_path`, before the next."""
        outer = self.path
        script: list[bool] | None = []
        while script is not None:
            self._paths += bool(script)
            self.path = path = Path(like.reached, dict(like.facts), like.nest, like.inherit, script)
            yield path
            script = _next_script([outcome for _, outcome in path.decisions])
        self.path = outer

    def end_path(self, error: Exception | None) -> None:
        """Raises the path's `error` again if it may be a mere artefact of tracing."""
        if self.signals:
            raise self.signals[0]
        if self._is_plumbing:
            raise CannotMerge(PLUMBED)
        self.leave_merged_arm()  # an exception has cut an arm short
        if error is None and self.path.formatted is not None:
            raise Untraceable(
                "turns a value into text",
                "Return the value, and format it outside the task.",
                self.path.formatted,
            )
        if error is not None and not _is_deliberate(error, self.path):
            raise error
        self.path.fails = self.path.fails if error is None else TRUE

    def explore(self, run: Callable[[], T], like: Path) -> list[tuple[Path, T | None]]:
        """Call `run` once for each of the `paths`. One that raises gives None."""
        outer, results, first_error = self.path, [], None
        try:
            for path in self.paths(like):
                result, error = None, None
                try:
                    result = run()
                except Exception as raised:
                    error = raised
                self.end_path(error)
                results.append((path, result))
                first_error = first_error or error
        finally:
            self.path = outer
        if first_error is not None and all(result is None for _, result in results):
            raise first_error
        return results

    def merge(self, paths: list[Path], refs: list[int | None], dtype: Any = BOOL) -> int:
        """One value out of each path's own. None stands for a value that nothing will use."""
        leaves: Iterator[tuple[Path, int | None]] = zip(paths, refs, strict=True)

        def subtree(path: Path, ref: int | None, depth: int) -> int | None:
            if depth == len(path.decisions):
                return ref
            yes = subtree(path, ref, depth + 1)
            no = subtree(*next(leaves), depth + 1)
            if yes is None or no is None:
                return no if yes is None else yes
            return self.graph.select(dtype, path.decisions[depth][0], yes, no)

        return subtree(*next(leaves), 0) or 0


def _next_script(outcomes: list[bool]) -> list[bool] | None:
    while outcomes and not outcomes[-1]:
        outcomes.pop()
    return [*outcomes[:-1], False] if outcomes else None


def _is_deliberate(error: Exception, path: Path) -> bool:
    """Whether the real task raises this too, and it is no mere artefact of tracing."""
    if isinstance(error, _ABOUT_VALUES) and path.formatted is None:
        return True
    last = last_entry(error)
    if last is None or not isinstance(last.tb_frame.f_globals, Namespace):
        return isinstance(error, CanopyError)
    return failed_instruction(error) == "RAISE_VARARGS"
