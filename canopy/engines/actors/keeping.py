"""Under `keep`: what the actors' nodes have fetched outlasts the sweep, unless it is written."""

import functools
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from canopy.engines.actors.cache import FieldPart
from canopy.engines.actors.fabric import Fabric
from canopy.lattice.box import Ints
from canopy.lattice.domain import Scope
from canopy.lattice.storage import field_with_serial
from canopy.schedule.holdings import NO_KEYS, Keeper

Action = Callable[[], None]


def around(stores: list[Action], keeper: Keeper, fabric: Fabric, scope: Scope) -> list[Action]:
    """A sweep's stores, with the actions that keep the `keeper` true. It is collective."""
    keys: dict[FieldPart, list[Ints]] = defaultdict(lambda: [NO_KEYS])
    for node, book in fabric.logbooks.items():
        assert book.cache is not None
        for (field, components), indices, values in book.cache.fetched():
            keys[field, components].append(node * field.domain.size + indices)
            if scope.world.size > 1:
                keeper.copies(field, components).add(
                    indices, np.reshape(values, (len(indices), len(components)))
                )
    own = (
        [(x.serial, y) for x, y in keys],
        {x.serial for shard in fabric.shards for x in shard.written},
    )
    fetched, written = (
        set().union(*x) for x in zip(*scope.world.gather("keeping values", own), strict=True)
    )
    holds: list[Action] = []
    for serial, components in fetched:
        part = field_with_serial(scope, serial), components
        holding = keeper.holding(*part).with_keys(np.concatenate(keys[part]))
        holds.append(functools.partial(keeper.hold, *part, holding))
    drops = [functools.partial(keeper.drop, field_with_serial(scope, x)) for x in written]
    return [*holds, *stores, *drops]
