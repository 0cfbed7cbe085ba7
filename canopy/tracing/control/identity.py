"""`a is b`, where either may stand for a value of the site."""

from typing import Any

from canopy.tracing.control.merging import NUMERIC, Unbound
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import BOOLS, IDENTITIES, NUMBERS, Tracer
from canopy.tracing.values.stand_ins import original_of
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced

_KEPT_APART = {"name": [IDENTITIES], "truth": [BOOLS], "value": [IDENTITIES, NUMBERS, BOOLS]}


def same(tracer: Tracer, a: Any, b: Any) -> Any:
    for value in a, b:
        if isinstance(value, Unbound):
            Unbound.refuse_use(value)
    if a is b:
        return True
    if isinstance(a, tuple) and isinstance(b, tuple):
        tracer.insist_on_paths(IDENTITIES)  # either may be the merger of the other with a third
    check_class(a)
    check_class(b)
    if not any(isinstance(x, Symbolic) for x in (a, b)):
        return original_of(a) is original_of(b)
    if not (isinstance(a, NUMERIC) and isinstance(b, NUMERIC)):
        return False
    a, b = (x.narrowed() if isinstance(x, Symbolic) else x for x in (a, b))
    kind, other = (x.kind if isinstance(x, Symbolic) else type(x) for x in (a, b))
    if a is b or kind is not other:
        return a is b
    if kind.__name__ == "bool":  # Python's and NumPy's each have just two objects
        return tracer.call(bool, a == b)
    arrays = [x for x in (a, b) if isinstance(x, Traced) and x.is_array]
    if any(x.is_own for x in arrays):
        return False
    tracer.insist_on_paths(IDENTITIES if arrays else NUMBERS)
    if any(x.refs.flags.writeable for x in arrays):
        return False
    raise Untraceable("compares numbers or shared arrays with `is`", "Use ==, or np.array_equal.")


def keep_apart(tracer: Tracer, tested: frozenset[str], where: str) -> None:
    """For code whose `is` has not been rewritten, and so sees the stand-ins: none may be a merger.

    `tested` is as `bytecode.identities_tested` gives it.
    """
    tracer.on_fork()  # it is rewritten if it can be
    if "constant" in tested:
        raise Untraceable("compares with a number by `is`", "Use ==.", where)
    if "class" in tested:
        raise _about_classes(where)
    for kind in sorted(tested):
        for branch in _KEPT_APART[kind]:
            tracer.insist_on_paths(branch)


def check_class(value: Any) -> None:
    """`x.__class__` gives a stand-in's class, and not the real value's."""
    if isinstance(value, type) and issubclass(value, Symbolic):
        raise _about_classes()


def _about_classes(where: str = "") -> Untraceable:
    return Untraceable("compares a value's class", "Use isinstance, or .dtype ==.", where)
