"""The state of one trace: its graph, its run-time inputs, and the path being followed."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

import attrs

from canopy.base.errors import CanopyError
from canopy.ir.builder import Builder
from canopy.ir.graph import TRUE
from canopy.ir.operations import BOOL
from canopy.task.operands import failed_instruction, last_entry
from canopy.tracing.budget import CALL, Budget
from canopy.tracing.guards import Guards
from canopy.tracing.offsets import UsedOffsets
from canopy.tracing.signals import CannotMerge, Namespace, Signal, Untraceable

T = TypeVar("T")

MAX_PATHS = 512
MAX_DECISIONS = 128

# Besides the `if`s of the source, these can turn out to need separate paths.
ALIASES = "aliases"  # arrays that a traced index picks, once one of them is written to
BOOLS = "bools"  # Python's truth values, in a task with no source that says `is True`
TYPES = "types"  # the cases of a number of several types, once an array made with it is written to
IDENTITIES = "identities"  # arrays and tuples, in a task that asks which of two it has
NUMBERS = "numbers"  # likewise, in one that asks it of numbers
ZEROS = "zeros"  # no branch: a task that would show how zeros are folded gets a strict builder
OFFSETS = "offsets"  # no branch: a task that computes with an `Offset` gets it as a constant
POWERS = "powers"  # no branch: a task that needs `a ** b` to be an int fails where it is a float
PRODUCTS = "products"  # no branch: a task with many dense products gets a routine for each


_ABOUT_VALUES = (ArithmeticError, AssertionError, LookupError, ValueError)


class Arm(NamedTuple):
    """An arm of an `if` that is traced together with its other arm."""

    branch: Hashable
    active: int


@attrs.define
class Path:
    """One way through the `if`s that could not be merged on the spot."""

    script: list[bool]
    reached: int  # true at the sites that come this way
    facts: dict[int, bool]
    draws: int
    fails: int = 0
    decisions: list[tuple[int, bool]] = attrs.Factory(list)
    arms: list[Arm] = attrs.Factory(list)
    formatted: str | None = None  # the place where a traced value was turned into text
    escaped: list[int] = attrs.Factory(list)  # in a sketch, the refs that left the graph


class Tracer:
    """Follows a task along each of its paths, and builds one graph and one set of guards.

    `forked` names the branches that must be separate paths.
    """

    def __init__(
        self,
        dispatch: Callable[..., Any],
        on_fork: Callable[[], None],
        forked: set[Hashable],
        budget: Budget,
    ) -> None:
        self._dispatch, self.on_fork, self.forked, self._budget = dispatch, on_fork, forked, budget
        self.graph = Builder(watch=budget.grow, strict=ZEROS in forked)
        self.shows_zeros = False
        self.has_mixed_powers = False
        self.guards = Guards()
        self.path = Path([], TRUE, {}, 0)
        self.scalars: list[str] = []
        self.tables: list[str] = []
        self.offsets = UsedOffsets(self.guards)
        self.origins: dict[Any, tuple[Any, tuple[int, ...]]] = {}  # ref: parameter and index
        # Arrays that a merge has copied: a later write in place would miss the copy.
        self.entangled: dict[int, tuple[Any, Hashable]] = {}
        # Arrays whose order in memory is not the same at all sites.
        self.unordered: dict[int, tuple[Any, Hashable]] = {}
        self.signals: list[Signal] = []
        self.loops = 0  # how many trials enclose the current line
        self.context: dict[Any, Any] = {}  # the context variables that the site has set
        self.indices: dict[int, int] = {}  # ref: the plain int that it was last found to be
        self.in_rule = False  # if so, a call is a step of a rule and not the task's own
        self.in_products = 0  # the operations of dense products that were written out
        self.in_arrays = 0  # the numbers that routines take and give
        self._paths = 0

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._budget.spend(CALL)
        return self._dispatch(self, function, args, kwargs)

    @property
    def active(self) -> int:
        """Of the sites on this path, those that run the current line."""
        return self.path.arms[-1].active if self.path.arms else TRUE

    def require(self, condition: int) -> None:
        """Where `condition` is false the graph does not hold, and the real task must decide."""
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
        if depth >= MAX_DECISIONS:
            raise Untraceable(
                "loops for as long as a value of the site says so",
                "Use site.retry, or a loop of fixed length with an `if` inside.",
            )
        if self._paths >= MAX_PATHS:
            raise Untraceable(
                f"has more than {MAX_PATHS} paths through its `if`s",
                "Use np.where, or arms that only compute, draw and write.",
            )
        outcome = path.script[depth] if depth < len(path.script) else True
        path.decisions.append((condition, outcome))
        path.facts[condition], path.facts[graph.negate(condition)] = outcome, not outcome
        path.reached = graph.both(path.reached, condition if outcome else graph.negate(condition))
        return outcome

    def insist_on_paths(self, branch: Hashable) -> None:
        """Trace again with `branch` forked, unless it is."""
        if branch not in self.forked:
            raise CannotMerge(branch)

    def leave_merged_arm(self) -> None:
        """Call this before something that cannot be done under a condition."""
        if self.path.arms:
            raise CannotMerge(self.path.arms[0].branch)

    def explore(self, run: Callable[[], T], draws: int) -> list[tuple[Path, T | None]]:
        """Call `run` once for each path, true arms first. A path that raises gives None."""
        outer, results, first_error = self.path, [], None
        reached = self.graph.both(outer.reached, self.active)
        script: list[bool] | None = []
        try:
            while script is not None:
                self._paths += bool(script)
                self.path = Path(script, reached, dict(outer.facts), draws)
                result, error = self._follow(run)
                results.append((self.path, result))
                first_error = first_error or error
                script = _next_script([outcome for _, outcome in self.path.decisions])
        finally:
            self.path = outer
        if first_error is not None and all(result is None for _, result in results):
            raise first_error
        return results

    def _follow(self, run: Callable[[], T]) -> tuple[T | None, Exception | None]:
        result, error = None, None
        try:
            result = run()
        except Exception as raised:
            error = raised
        if self.signals:
            raise self.signals[0]
        self.leave_merged_arm()  # an exception has cut an arm short
        if error is None and self.path.formatted is not None:
            remedy = "Return the value, and format it outside the task."
            raise Untraceable("turns a value into text", remedy, self.path.formatted)
        if error is not None and not _is_deliberate(error, self.path):
            raise error
        self.path.fails = self.path.fails if error is None else TRUE
        return result, error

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
