"""`a is b`, where either may stand for a value of the site."""

from typing import Any

from canopy.tracing.control.merging import NUMERIC
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import BOOLS, IDENTITIES, Tracer
from canopy.tracing.values.lifting import leaves
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced


def same(tracer: Tracer, a: Any, b: Any) -> Any:
    if a is b or not any(isinstance(x, Symbolic) for x in leaves((a, b))):
        return a is b
    if isinstance(a, tuple) and isinstance(b, tuple):
        tracer.insist_on_paths(IDENTITIES)  # either may be the merger of the other with a third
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
    tracer.insist_on_paths(IDENTITIES)
    if any(x.refs.flags.writeable for x in arrays):
        return False
    raise Untraceable("compares numbers or shared arrays with `is`", "Use ==, or np.array_equal.")


def keep_apart(tracer: Tracer, tested: frozenset[str]) -> None:
    """For code whose `is` has not been rewritten, and so sees the stand-ins: none may be a merger.

    `tested` says what stands on its right.
    """
    tracer.on_fork()  # it is rewritten if it can be
    if "constant" in tested:
        raise Untraceable("compares with a number by `is`", "Use ==.")
    for branch in (IDENTITIES, *[BOOLS] * ("value" in tested)):
        tracer.insist_on_paths(branch)
