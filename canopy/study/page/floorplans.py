"""Where each hub, link and port of a machine goes in its picture."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Ints

if TYPE_CHECKING:
    from canopy.base.hardware import Floorplan

Floats = NDArray[np.float64]
Points = NDArray[np.complex128]  # x + iy, with y downwards

_OTHER_AXES = (-45, 45, -25, 25, -65, 65)  # degrees, for those of a torus beyond two


class Layout(NamedTuple):
    """Hubs are discs. A link runs from its hub to its `tip`, and so does a port, if it has one."""

    hubs: Points
    radius: float
    link_tips: Points
    port_tips: Points | None
    labels: list[str]  # by hub
    words: str


def layout_of(plan: "Floorplan", hubs: Ints, links: Ints, ports: Ints) -> Layout:
    """`links` has two places in `hubs` for each, and `ports` has one for each, rising."""
    coords = plan.hub_coords[hubs]
    if plan.topology == "torus":
        return _torus(coords, links, plan.hub)
    if plan.topology == "fat_tree" and len(hubs) > 1:
        return _tree(coords, links, ports)
    labels = [".".join(map(str, x)) for x in coords.tolist()]
    if plan.topology == "dragonfly":
        words = "Discs are routers, as group.router. Spokes are the nodes' ports; chords are links."
        return _ring(coords[:, 0], labels, links, ports, words)
    together = np.zeros(len(hubs), int)
    if plan.topology == "crossbar":
        words = "Discs are the crates in use. Spokes are the modules' ports, and chords are buses."
        return _ring(together, labels, links, ports, words, is_shared=True)
    words = "The disc is the switch. Spokes are the nodes' ports."
    return _ring(together, [""], links, ports, words)


def _ring(
    group: Ints, labels: list[str], links: Ints, ports: Ints, words: str, is_shared: bool = False
) -> Layout:
    """A shared link carries both ways, and so goes all the way. The others end halfway."""
    gaps = np.cumsum(np.diff(group, prepend=group[-1]) != 0)
    sector = 2 * math.pi / (len(group) + gaps[-1])
    angle = (np.arange(len(group)) + gaps) * sector - math.pi / 2 * (len(group) > 2)
    hubs = np.exp(1j * angle) * (len(group) > 1)
    if len(group) == 1:
        tips, radius = np.exp(1j * sector * _spread(ports)), 0.13
    else:
        reach = min(0.9, 0.25 + sector / 2)
        fan = np.exp(1j * (angle[ports] + min(sector, 1.4) * 0.85 * _spread(ports)))
        tips, radius = (1 + reach) * fan, min(0.16, 0.36 * sector)
    link_tips = hubs[links[:, 1]] if is_shared else hubs[links].mean(axis=1)
    if not is_shared:  # those within a group bend inwards, clear of its discs
        is_local = group[links[:, 0]] == group[links[:, 1]]
        link_tips *= 1 - is_local * np.minimum(0.5, abs(np.diff(hubs[links])[:, 0]) / 4 + radius)
    return Layout(hubs, radius, link_tips, tips, labels, words)


def _tree(coords: Ints, links: Ints, ports: Ints) -> Layout:
    level, subtree = coords.T
    across = np.bincount(level)
    hubs = 2 * (subtree + 0.5) / across[level] - 1j * level / max(2, len(across))
    tips = hubs[ports] + 1.8 * _spread(ports) / across[0] + 0.25j
    words = (
        "A disc stands for the switches at the top of a subtree, and a line for the busiest of its "
        "links, up or down. The spokes below are the nodes' ports."
    )
    labels = list(map(str, subtree.tolist()))
    return Layout(hubs, min(0.05, 0.7 / across[0]), hubs[links].mean(axis=1), tips, labels, words)


def _torus(coords: Ints, links: Ints, hub_of_node: Ints) -> Layout:
    """The two longest axes make a tile, and there is a tile for each place along the others."""
    shape = coords.max(axis=0) + 1
    across, *others = np.argsort(-shape, kind="stable").tolist()
    down, others = others[:1], [axis for axis in others[1:] if shape[axis] > 1]
    width, height = shape[across] + 0.7, math.prod(shape[down]) + 0.7
    tiles = math.prod(shape[others])
    tile = np.ravel_multi_index(tuple(coords[:, others].T), shape[others]) if others else 0
    divisors = [n for n in range(1, tiles + 1) if tiles % n == 0]
    in_row = min(divisors, key=lambda n: abs(math.log(n * width / (tiles / n * height) / 1.4)))
    hubs = coords[:, across] + tile % in_row * width
    hubs = hubs + 1j * (coords[:, down].sum(axis=1) + tile // in_row * height)

    heading = np.ones(len(shape), complex) / 2
    heading[down] = 0.5j
    heading[others] = 0.48 * np.exp(1j * np.radians(np.resize(_OTHER_AXES, len(others))))
    step = coords[links[:, 1]] - coords[links[:, 0]]
    step = np.where(abs(step) > 1, -np.sign(step), step)  # round the back
    words = (
        f"Discs are the {' × '.join(map(str, shape))} chips, "
        f"with axis {across} across"
        + "".join(f" and axis {axis} down" for axis in down)
        + ". Each has a line for each link that leaves it"
        + (", and the slanting ones lead to other tiles." if others else ".")
        + " A chip's number is its first node's."
    )
    first = {hub: str(node) for node, hub in reversed(list(enumerate(hub_of_node.tolist())))}
    labels = [first.get(hub, "") for hub in range(len(hubs))]
    return Layout(hubs, 0.2, hubs[links[:, 0]] + step @ heading, None, labels, words)


def _spread(ports: Ints) -> Floats:
    """Each port's place among those of its hub, between -1/2 and 1/2."""
    rank = np.arange(len(ports)) - np.searchsorted(ports, ports)
    return np.asarray((rank + 0.5) / np.bincount(ports)[ports] - 0.5)
