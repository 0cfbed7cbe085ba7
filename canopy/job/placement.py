"""What `Job(placement=...)` means: the place of each node in the machine."""

from typing import Any

import numpy as np

from canopy.base import hardware
from canopy.base.errors import CanopyError
from canopy.base.hardware import Machine, Placement
from canopy.base.text import counted
from canopy.lattice.box import Ints
from canopy.task import random

NAMES = "default", "random", "linear"
ARRAY = "array"  # what a report calls any other

_FORMS = 'placement is "default", "random", "linear" or an array with each node\'s place'


def placement_of(given: Any, machine: Machine, nodes: int, seed: int) -> Placement | None:
    """None for the default, which depends on each grid's layout."""
    if given is None:
        return None
    if not isinstance(given, str):
        return Placement.of(ARRAY, _checked(given, machine, nodes))
    if given not in NAMES:
        raise CanopyError(f"{_FORMS}, not {given!r}.")
    if given == "default":
        return None
    return Placement.of(given, np.arange(nodes) if given == "linear" else _shuffled(nodes, seed))


def name_of(placement: Placement | None) -> str:
    return "default" if placement is None else placement.name


def _shuffled(nodes: int, seed: int) -> Ints:
    """From the job's own stream, at an epoch that no run reaches, so that it uses up no draw."""
    keys = random.draw(False, seed, random.MAX_EPOCH, random.NO_SITE, 0, nodes, np.dtype(float))
    return np.argsort(keys, kind="stable")


def _checked(given: Any, machine: Machine, nodes: int) -> Ints:
    try:
        places = np.asarray(given)
    except (TypeError, ValueError):
        raise CanopyError(f"{_FORMS}, but this {type(given).__name__} makes no array.") from None
    if places.ndim == 0:
        raise CanopyError(f"{_FORMS}, not {given!r}.")
    if places.shape != (nodes,):
        raise CanopyError(
            f"placement needs one place for each of the job's {counted(nodes, 'node')}, "
            f"in the shape ({nodes},), but has the shape {places.shape}."
        )
    if places.dtype.kind not in "iu":
        raise CanopyError(f"The places of a placement are whole numbers, not {places.dtype}.")
    room = hardware.places(machine, nodes)
    if len(outside := np.flatnonzero((places < 0) | (places >= room))):
        raise CanopyError(
            f"placement puts node {outside[0]} at place {places[outside[0]]}, but a job of "
            f"{counted(nodes, 'node')} on {machine.name} has the places 0 to {room - 1}."
        )
    places = places.astype(np.int64)
    if len(shared := np.flatnonzero(np.bincount(places) > 1)):
        first, second = np.flatnonzero(places == shared[0])[:2]
        raise CanopyError(
            f"placement puts both node {first} and node {second} at place {shared[0]}.\n"
            "Give each node a place of its own."
        )
    return places
