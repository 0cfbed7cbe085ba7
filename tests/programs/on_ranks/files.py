"""Gauge files, checkpoints and `.npy` files, as each rank of a launch sees them."""

import os
from pathlib import Path
from unittest import mock

import numpy as np

import canopy
from canopy.lattice import values
from programs import graph, jacobi, sparse_cg
from programs.formats import npy_files
from programs.formats.gauge import storage, su3
from programs.gauge_files import open_gauge, write_gauge
from programs.qcd.collapsed import CollapsedWilson
from tests.programs.formats.gauge import encoders
from tests.programs.formats.gauge.fields import random_links

LINKS = random_links((4, 2, 2, 6))
AVERAGES = {"plaquette": 0.5, "link_trace": -0.25}
WRITTEN = [(kind, bits) for kind in ("nersc", "ildg") for bits in (32, 64)]
VALUES = np.arange(1400.0).reshape(5, 7, 40) * (1 + 2j)
INPUTS = {"graph": graph, "edges": jacobi, "image": jacobi, "matrix": sparse_cg, "rhs": sparse_cg}
SHORT = np.array([True, False])  # leaves some ranks empty


def prepare(folder):
    for name, encode in encoders.ENCODERS.items():
        data = bytearray(encode(LINKS))
        (folder / name).write_bytes(data)
        data[-2000] ^= 0x40  # in the last rank's share
        (folder / f"damaged {name}").write_bytes(data)
    spoilt = LINKS.copy()
    spoilt[1, 0, 1, 5, 2] *= 2
    (folder / "not su3").write_bytes(encoders.nersc(spoilt))
    os.mkfifo(folder / "pipe")


def findings(inputs, earlier):
    """`earlier` is the folder of a launch on another number of ranks, if there was one."""
    job = canopy.Job()
    whole = mock.patch.object(canopy.Field, "to_numpy", side_effect=AssertionError)
    with whole, mock.patch.object(values, "SLAB_NUMBERS", 10 * 36):
        found = {"read": {name: read(job, inputs / name) for name in encoders.ENCODERS}}
        links = job.grid(LINKS.shape[:4]).from_numpy(LINKS)
        collapsed = CollapsedWilson(job, links, 0.1)
        collapsed.update_links()
        found["lines"] = held(collapsed.links)
        found["refusals"] = write(job, links) | refusals(job, inputs)
    with whole, mock.patch.object(values, "SLAB_NUMBERS", 3 * 40):
        return found | checkpoints(job, earlier or Path())


def held(field):
    return list(field.local_pieces())


def refusal(action, *args, **kwargs):
    try:
        action(*args, **kwargs)
    except canopy.CanopyError as error:
        return str(error)
    return None


def read(job, path):
    with (
        mock.patch.object(storage, "read_exactly", wraps=storage.read_exactly) as summed,
        mock.patch.object(su3, "require_su3", wraps=su3.require_su3) as tested,
    ):
        file = open_gauge(path, job)
    links = job.grid(file.lattice).field((4, 3, 3), complex)
    links.assign(file.links)
    return {
        "checksum": file.checksum,
        "links": held(links),
        "summed bytes": sum(call.args[2] for call in summed.call_args_list),
        "tested sites": sum(len(call.args[0]) for call in tested.call_args_list),
    }


def write(job, links):
    lattice, options = links.grid.shape, AVERAGES | {"job": job}
    for kind, bits in WRITTEN:
        write_gauge(f"{bits}.{kind}", lattice, links, format=kind, precision=bits, **options)
    write_gauge("array.ildg", lattice, LINKS, format="ildg", **options)
    no_job = refusal(write_gauge, "no job", lattice, links, format="ildg", **AVERAGES)
    links[3].assign(lambda x, y, z, t: LINKS[x, y, z, t, 3] * (1 + (t == 5))[..., None, None])
    spoilt = refusal(write_gauge, "64.ildg", lattice, links, format="ildg", **options)
    return {"no job": no_job, "spoilt field": spoilt}


def refusals(job, inputs):
    names = [*(f"damaged {name}" for name in encoders.ENCODERS), "not su3"]
    found = {name: refusal(open_gauge, inputs / name, job) for name in names}
    for name, last in (("missing", "nothing"), ("unlike", "milc")):
        path = inputs / (last if job.rank == job.ranks - 1 else "nersc")
        found[name] = refusal(open_gauge, path, job)
    if job.ranks > 1:
        path = inputs / ("nothing" if job.rank else "pipe")  # as a launcher may pass a pipe on
        found |= {name: refusal(x.main, job, **{name: path}) for name, x in INPUTS.items()}
    return found


def checkpoints(job, earlier):
    u = job.grid((5, 7), nodes=(1, job.nodes)).from_numpy(VALUES, outside=1j)
    flags = job.grid(2).from_numpy(SHORT)
    npy_files.save_field(job, "u.npy", u)
    job.random_epoch = 4
    canopy.save_checkpoint("state.npz", job, u=u, flags=flags, by="0" + "x" * job.rank)

    later = canopy.Job()
    target = later.grid((5, 7)).field(40, complex)
    found = {"damage": [], "after damage": []}
    for path in damaged_copies(job, Path("state.npz").read_bytes()):
        found["damage"].append(refusal(canopy.load_checkpoint, path, later, u=target))
        changed = any(piece.any() for _, piece in held(target))
        found["after damage"].append((changed, later.random_epoch))
    state = canopy.load_checkpoint(earlier / "state.npz", later, u=target)
    loaded = {"u": held(target), "flags": held(state["flags"]), "epoch": later.random_epoch}
    return found | {"loaded": loaded}


def damaged_copies(job, data):
    """Each rank has its own copy, so that none has to wait for another's."""
    path, first = Path(f"damaged {job.rank}"), data.index(VALUES.tobytes())
    places = (first + 8, first + VALUES.nbytes // 2, first + VALUES.nbytes - 1, data.index(b"seed"))
    for place in places:
        path.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        yield path
    path.write_bytes(data[: -30 if job.rank == job.ranks - 1 else None])
    yield path
    path.unlink()
