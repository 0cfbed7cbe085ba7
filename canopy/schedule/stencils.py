"""Remember what follows from a grid and some offsets alone, which several plans may share."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from canopy.lattice.domain import Domain
from canopy.lattice.sets import SiteMap, Where

T = TypeVar("T")

_MOST_KEPT = 4  # for a grid; each may have a number for every node

_known: weakref.WeakKeyDictionary[Domain, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


def remembered(domain: Domain, wheres: Sequence[Where], key: Hashable, find: Callable[[], T]) -> T:
    """What `find` gives must not depend on the order of the `wheres`, and is not to be changed."""
    if any(isinstance(where, SiteMap) for where in wheres):
        return find()
    known, key = _known.setdefault(domain, {}), (key, frozenset(wheres))
    found: T = known.pop(key, None) or find()
    known[key] = found
    for oldest in [*known][:-_MOST_KEPT]:
        known.pop(oldest, None)
    return found
