"""What a job hands to an engine: a task, its arguments and its sites."""

import dis
import functools
import inspect
import itertools
from collections.abc import Callable, Coroutine, Iterable
from types import CodeType, FunctionType
from typing import Any

import attrs

from canopy.base.errors import CanopyError
from canopy.lattice.domain import Scope
from canopy.lattice.handles import Field, Grid, SiteSet, sites_of, view_of
from canopy.lattice.sets import Sites
from canopy.lattice.view import View

Task = Callable[..., Any]

_SEQUENCES = (tuple, list)


@attrs.define
class Sweep:
    """One call of `job.sweep`, once it has been checked."""

    task: Task
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    over: Grid | SiteSet | None  # as the caller gave it
    grid: Grid
    sites: Sites
    reduce: str
    seed: int
    epoch: int
    knows_epoch: bool = True  # a prediction may have lost count

    @property
    def views(self) -> list[View]:
        """The fields among the arguments."""
        return list(map(view_of, fields_in((*self.args, *self.kwargs.values()))))


def fields_in(values: Iterable[Any], depth: int = 0) -> list[Field]:
    """The fields among some arguments, and in their tuples and lists."""
    fields = []
    for value in values:
        if isinstance(value, Field):
            fields.append(value)
        elif isinstance(value, _SEQUENCES) and depth < 4:
            fields += fields_in(value, depth + 1)
    return fields


def swept(over: Any, fields: list[Field], scope: Scope, task_name: str) -> Grid | SiteSet:
    """What `over=` stands for. This also refuses what belongs to another job."""
    for field in fields:
        if view_of(field).domain.scope is not scope:
            raise CanopyError(
                f"{task_name} was given a field of another job. Fields stay in their job."
            )
    if over is None and not fields:
        raise CanopyError(f"{task_name} has no field among its arguments. Say over=grid.")
    chosen = check_sites(fields[0].grid if over is None else over)
    domain = sites_of(chosen).domain
    if domain.scope is not scope:
        raise CanopyError("over= names sites of another job.")
    if not scope.predict:
        domain.check_held()
    return chosen


def check_sites(over: Any) -> Grid | SiteSet:
    if not isinstance(over, Grid | SiteSet):
        raise CanopyError(
            f"over= takes a grid or a set of sites, not {type(over).__name__}.\n"
            "Make a set with grid.even, grid.odd or grid.subset(mask)."
        )
    return over


def body_of(task: Task) -> Any:
    """The function that runs when `task` is called, behind partials, methods and decorators."""
    if is_plain(task):
        return task
    body: Any = task
    while True:
        if isinstance(body, functools.partial):
            body = body.func
        elif inspect.ismethod(body):
            body = body.__func__
        elif not inspect.isfunction(body):
            call = inspect.getattr_static(type(body), "__call__", None)
            return call if inspect.isfunction(call) else body
        elif hasattr(body, "__wrapped__") and not inspect.iscoroutinefunction(body):
            body = body.__wrapped__
        else:
            return body


def defined_at(task: Task) -> tuple[str, int]:
    """The file and the first line of its body, or ("", 0)."""
    code = getattr(body_of(task), "__code__", None)
    return ("", 0) if code is None else (code.co_filename, code.co_firstlineno)


def name_of(task: Task) -> str:
    """The task's name in reports. This also refuses what is not a task."""
    if is_plain(task):
        return task.__name__
    if inspect.iscoroutine(task):
        task.close()
        raise CanopyError(
            "job.sweep takes the task itself, and its arguments after it.\n"
            f"  wrong:  job.sweep({task.__name__}(site, field))\n"
            f"  right:  job.sweep({task.__name__}, field)"
        )
    if not callable(task):
        raise CanopyError(f"job.sweep needs an async function first, not {task!r}.")
    body = body_of(task)
    named = task
    while isinstance(named, functools.partial) and not hasattr(named, "__name__"):
        named = named.func
    name = str(getattr(named, "__name__", type(named).__name__))
    if inspect.isasyncgenfunction(body):
        raise CanopyError(f"The task {name} uses yield. A task gives its value with return.")
    if not inspect.iscoroutinefunction(body) and name != "<lambda>":
        raise _not_async(name)
    return name


def start(task: Task, name: str, /, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, Any]:
    coroutine = task(*args, **kwargs)
    if not inspect.iscoroutine(coroutine):
        raise _not_async(name)
    return coroutine


def may_return_value(task: Task) -> bool:
    code = getattr(body_of(task), "__code__", None)
    return code is None or _returns_value(code)


@functools.lru_cache(maxsize=256)
def _returns_value(code: CodeType) -> bool:
    steps = list(dis.get_instructions(code))
    for before, step in itertools.pairwise(steps):
        if step.opname == "RETURN_CONST" and step.argval is not None:
            return True
        gives_none = before.opname == "LOAD_CONST" and before.argval is None
        if step.opname == "RETURN_VALUE" and (step.is_jump_target or not gives_none):
            return True
    return False


def is_plain(task: Any) -> Any:
    """The usual case, told more quickly than `inspect` can."""
    return type(task) is FunctionType and task.__code__.co_flags & inspect.CO_COROUTINE


def _not_async(name: str) -> CanopyError:
    name = name if name.isidentifier() else "task"
    return CanopyError(
        f"A task must be an async function, but {name} is a plain one.\n"
        f"  wrong:  def {name}(site, ...)\n"
        f"  right:  async def {name}(site, ...)"
    )
