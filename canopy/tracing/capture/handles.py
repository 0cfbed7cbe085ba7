"""The classes of the handles as Canopy defines them. Every job imports this first."""

from canopy.lattice.handles import Field, Grid, Map, SiteSet
from canopy.task.site import Site

_STOCK = {kind: dict(vars(kind)) for kind in (Site, Field, Grid, Map, SiteSet)}


def patched() -> set[str]:
    """The members that have been added to any of them, replaced or removed."""
    return {
        name
        for kind, stock in _STOCK.items()
        for name in vars(kind).keys() | stock.keys()
        if vars(kind).get(name) is not stock.get(name)
    }
