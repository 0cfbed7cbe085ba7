"""Let a user's function split each batch of blocks into transfers, and check what it gives."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.base.errors import CanopyError
from canopy.base.text import counted
from canopy.lattice.box import Ints
from canopy.schedule.accesses import Accesses
from canopy.schedule.coalescing import AsksWhere, Blocks

_RULE = "Return one whole number from 0 up for each block, in the order in which they are given."


def split(policy: Callable[[Blocks], Any], accesses: Accesses, batch: Ints) -> Ints:
    """Each access's transfer. Those of a batch leave in the order of the policy's numbers.

    Accesses with no sites stand for other nodes' too. If that will not do, it raises `AsksWhere`.
    """
    order = np.argsort(batch, kind="stable")
    batch = batch[order]
    labels = answer_of(
        policy, Blocks(len(batch), functools.partial(_column, accesses, batch, order))
    )
    steps = np.diff(batch, prepend=batch[0])
    if np.any((labels[1:] < labels[:-1]) & (steps[1:] == 0)):
        by_label = np.lexsort((labels, batch))
        order, labels = order[by_label], labels[by_label]
    transfer = np.empty_like(order)
    transfer[order] = np.cumsum((steps != 0) | (np.diff(labels, prepend=labels[0]) != 0))
    return transfer


def _column(accesses: Accesses, batch: Ints, order: Ints, name: str) -> NDArray[Any]:
    """Each is a copy, which the policy may change."""
    if name == "batch":
        return batch.copy()
    if name in ("node", "owner", "site") and accesses.site is None:
        raise AsksWhere
    return np.asarray(getattr(accesses, name)[order], bool if name == "is_write" else np.int64)


def answer_of(policy: Callable[[Blocks], Any], blocks: Blocks) -> Ints:
    """Its number for each block, once that has been checked."""
    name = getattr(policy, "__name__", type(policy).__name__)
    try:
        given = policy(blocks)
    except Exception as error:
        error.add_note(f"in the coalescing policy {name}")
        raise
    try:
        labels = np.asarray(given)
    except ValueError:
        labels = np.asarray(None)
    if labels.dtype.kind not in "biu" or labels.ndim != 1:
        what = f"{labels.dtype} in the shape {labels.shape}"
        what = type(given).__name__ if labels.dtype == object else what
        raise CanopyError(f"The coalescing policy {name} returns {what}.\n{_RULE}")
    if surplus := len(labels) - len(blocks):
        raise CanopyError(
            f"The coalescing policy {name} {'invents' if surplus > 0 else 'loses'} "
            f"{counted(abs(surplus), 'block')}: it was given {len(blocks):,}, "
            f"and returns {counted(len(labels), 'number')}.\n{_RULE}"
        )
    if labels.min() < 0 or np.ma.is_masked(given):
        lost = np.flatnonzero((labels < 0) | np.ma.getmaskarray(given))
        site, node, owner = (x[lost[0]] for x in (blocks.site, blocks.node, blocks.owner))
        raise CanopyError(
            f"The coalescing policy {name} loses {counted(len(lost), 'block')}: it gives no "
            f"transfer to that of site {site}, between nodes {node} and {owner}.\n{_RULE}"
        )
    return labels.astype(np.int64, copy=False)
