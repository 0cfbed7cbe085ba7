"""Which node owns which site, for a picture of any two axes. `assets/partition.js` draws it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from canopy.base.text import counted
from canopy.lattice.box import Ints
from canopy.lattice.partition import Partition
from canopy.study.page.document import Page
from canopy.study.page.markup import aside, tag

_MOST_GRIDS = 6
_MOST_SITES = 65_536  # whose owners are listed
_MOST_ON_AN_AXIS, _MOST_ON_A_LINE = 256, 16_384


def add(page: Page, partitions: Iterable[Partition]) -> None:
    distinct = list(dict.fromkeys(partitions))
    shown = distinct[: page.most(_MOST_GRIDS)]
    if more := len(distinct) - len(shown):
        page.leave_out(f"The partitions of {counted(more, 'grid')}.")
    page.data["grids"] = [_grid(page, partition) for partition in shown]
    page.add(
        "Partition",
        "Which node owns which site",
        tag("div", class_="controls"),
        tag("p", class_="caption", aria_live="polite"),
        tag("canvas", role="img", aria_label="The sites of the lattice, coloured by their owner"),
        aside("A read across a dark line is remote. Colours only tell neighbouring nodes apart."),
        script="partition",
    )


def _grid(page: Page, partition: Partition) -> dict[str, Any]:
    shape = partition.shape
    name = " × ".join(f"{extent:,}" for extent in shape)
    is_line = sum(extent > 1 for extent in shape) <= 1
    most = page.most(_MOST_ON_A_LINE if is_line else _MOST_ON_AN_AXIS, 16)
    counts = [min(extent, most) for extent in shape]
    while not partition.has_boxes and math.prod(counts) > page.most(_MOST_SITES, 256):
        axis = counts.index(max(counts))
        counts[axis] = -(-counts[axis] // 2)
    if counts != list(shape):
        sample = " × ".join(f"{count:,}" for count in counts)
        page.leave_out(f"Of the {name} lattice, all but an even sample of {sample} sites.")
    axes = [_sample(extent, count) for extent, count in zip(shape, counts, strict=True)]
    grid = {
        "name": name,
        "shape": shape,
        "axes": [x.tolist() for x in axes],
        "nodes": partition.count,
        "fullest": f"{partition.fullest:,}",
    }
    if partition.has_boxes:  # an owner is then a sum, with a term for each axis
        alone = [[x * (n == axis) for n in range(len(shape))] for axis, x in enumerate(axes)]
        terms = [partition.owner(coords).tolist() for coords in alone]
        return grid | {"layout": partition.nodes, "terms": terms}
    sites = np.ravel_multi_index(np.ix_(*axes), shape).reshape(-1)
    return grid | {"owners": partition.owner_of_index(sites).tolist()}


def _sample(extent: int, count: int) -> Ints:
    """One from each of `count` equal stretches. A fixed stride could hide a periodic pattern."""
    edges = np.array([extent * n // count for n in range(count + 1)])
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
