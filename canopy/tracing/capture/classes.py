"""Guards on a class as a whole, and on the objects that a task gets as they are."""

import enum
import inspect
import types
from typing import Any

from canopy.tracing.capture import bytecode, handles, purity
from canopy.tracing.guards import Guards
from canopy.tracing.signals import Untraceable
from canopy.tracing.values.stand_ins import changes_outside

_MISSING = object()

# A copy of a function or of an object would answer for itself.
_INTROSPECTION = frozenset(
    "__annotations__ __builtins__ __closure__ __code__ __doc__ __globals__ __module__ "  # noqa: SIM905
    "__slots__ __subclasses__".split()
)


def guard_members(guards: Guards, kind: type) -> None:
    """What a trace did not find in a class, such as `__bool__`, must stay away."""
    guards.same_object(f"{guards.constant(kind)}.__mro__", kind.__mro__)
    for base in kind.__mro__:
        if not purity.is_library_code(base):
            guards.equal(f"(*{guards.constant(base)}.__dict__,)", tuple(vars(base)))


class Members:
    """The plain enum members that a task gets as they are. It leaves them as it found them."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._lent: dict[int, enum.Enum] = {}

    def lend(self, member: enum.Enum) -> None:
        """With one member the task can reach the others."""
        guards, stock = self._guards, self._guards.constant(purity.MEMBER_STOCK)
        guard_members(guards, type(member))
        for one in (member, *type(member).__members__.values()):
            self._lent[id(one)], attributes = one, guards.let(f"{guards.constant(one)}.__dict__")
            guards.check(f"{stock}.issuperset({attributes})")
            guards.same_object(f"{attributes}['_value_']", one.value)

    def check_unchanged(self) -> None:
        if not all(purity.MEMBER_STOCK.issuperset(vars(one)) for one in self._lent.values()):
            raise changes_outside("an enum's member")

    def restore(self) -> None:
        for one in self._lent.values():
            for name in vars(one).keys() - purity.MEMBER_STOCK:
                del vars(one)[name]


def check_stored(owner: Any, name: str) -> None:
    """Refuse an attribute of a module or a class that code of the user's would work out."""
    member, hooks = inspect.getattr_static(owner, name, _MISSING), [name, "__getattribute__"]
    found = [inspect.getattr_static(type(owner), hook, None) for hook in hooks]
    if member is _MISSING:
        of_module = vars(owner).get("__getattr__") if inspect.ismodule(owner) else None
        found += [of_module, inspect.getattr_static(type(owner), "__getattr__", None)]
    is_computed = inspect.isclass(owner) and purity.is_computed(member)
    if is_computed or any(map(purity.is_users_code, found)):
        raise Untraceable(
            f"reads .{name}, which is computed in a way that cannot be traced",
            "Work it out before the sweep, and pass it in.",
        )


def unwatched_attribute(code: types.CodeType) -> str | None:
    """An attribute that `code` names, and whose changes no guard would see."""
    return min(bytecode.attributes_named(code) & (_INTROSPECTION | handles.patched()), default=None)
