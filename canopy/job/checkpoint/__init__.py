"""Save a run's fields, values and random stream, and take them up again on any partition.

A checkpoint is an uncompressed `.npz` archive. `checkpoint.json` describes it, and each field or
array is an `.npy` member in C order. The archive's CRCs guard every byte that is used.
On MPI ranks each writes, reads and verifies only its own sites.
"""

import contextlib
import json
import os
import stat
import struct
import zipfile
from typing import Any, BinaryIO

import numpy as np

from canopy.base.errors import CanopyError, PredictionError
from canopy.base.interrupts import uninterrupted
from canopy.base.records import npy_header
from canopy.job.checkpoint import members
from canopy.job.files import atomic_write
from canopy.job.job import Job, runner_of
from canopy.lattice import values
from canopy.lattice.handles import Field, Grid, domain_of, view_of
from canopy.lattice.view import View
from canopy.ranks.world import digest

VERSION = 1
INDEX = "checkpoint.json"

# What a damaged archive, or an index of the wrong form, can raise.
_DAMAGE = (
    *(zipfile.BadZipFile, struct.error, EOFError, OverflowError, RuntimeError),
    *(AttributeError, LookupError, TypeError, ValueError),
)


def save_checkpoint(path: str | os.PathLike[str], job: Job, /, **state: Any) -> None:
    """Write the job's seed and epoch, and each named field, array, number or JSON value.

    The old file stays whole until the new one is. On MPI ranks, a value that is not a field is
    saved as rank 0 has it.
    """
    _check_call("save_checkpoint", path, job)
    with runner_of(job).scope.turns.take():
        _save(path, job, state)


def _save(path: str | os.PathLike[str], job: Job, state: dict[str, Any]) -> None:
    world = runner_of(job).scope.world
    with world.together("save_checkpoint()"):
        contents = _contents(job, state)
    fields = sorted(
        (name, view_of(x).identity()) for name, x in state.items() if isinstance(x, Field)
    )
    fault = "The ranks call save_checkpoint() with different fields."
    world.require_same("save_checkpoint()", digest(repr(fields)), fault)
    with atomic_write(path, job) as file:
        members.write_all(file, world, contents)


def load_checkpoint(path: str | os.PathLike[str], job: Job, /, **into: Field) -> dict[str, Any]:
    """Return what was saved, by name, and give the job the saved seed and epoch.

    A field named in `into` is filled in place, and any other is made anew. After an error,
    nothing has changed.
    """
    _check_call("load_checkpoint", path, job)
    try:
        index, state = _read(path, job, into)
        seed, epoch = Job(seed=index["seed"]).seed, index["random_epoch"]
        if job.seed not in (0, seed):
            raise CanopyError(f"it was made with the seed {seed}, but the job has {job.seed}.")
        with runner_of(job).scope.turns.take(), uninterrupted():
            # Setting the epoch is refused during a sweep, and no sweep starts after it.
            job.random_epoch, runner_of(job).seed = epoch, seed
            for name, field in into.items():
                _copy(state[name], field)
    except CanopyError as error:
        raise CanopyError(f"Cannot load the checkpoint {path}: {error}") from None
    except (OSError, *_DAMAGE) as error:
        is_unreadable = isinstance(error, FileNotFoundError | PermissionError)
        cause = f"it is cut short, damaged or not a checkpoint ({error})"
        cause = str(getattr(error, "strerror", "")) if is_unreadable else cause
        raise CanopyError(f"Cannot load the checkpoint {path}: {cause}.") from error
    return state | into


def _check_call(function: str, path: object, job: object) -> None:
    if not isinstance(path, str | os.PathLike) or not isinstance(job, Job):
        raise CanopyError(
            f"{function} takes a path and then a job, not {type(path).__name__} and "
            f'{type(job).__name__}.\nCall it as {function}("run.npz", job, u=u).'
        )
    if job.predict:
        raise PredictionError("A prediction has no values, so it takes no checkpoints.")


def _contents(job: Job, state: dict[str, Any]) -> dict[str, bytes | View]:
    grids: list[Grid] = []
    entries = {name: _describe(name, value, job, grids) for name, value in state.items()}
    index = {
        "format": "canopy checkpoint",
        "version": VERSION,
        "seed": job.seed,
        "random_epoch": job.random_epoch,
        "grids": [
            {"shape": grid.shape, "periodic": domain_of(grid).geometry.periodic} for grid in grids
        ],
        "entries": entries,
    }
    contents: dict[str, bytes | View] = {INDEX: json.dumps(index, default=_json_number).encode()}
    for name, value in state.items():
        if isinstance(value, Field):
            contents |= {
                f"{name}.outside.npy": _npy(view_of(value).outside()),
                f"{name}.npy": view_of(value),
            }
        elif entries[name]["kind"] != "json":
            contents[f"{name}.npy"] = _npy(np.asarray(value))
    return contents


def _describe(name: str, value: Any, job: Job, grids: list[Grid]) -> dict[str, Any]:
    if not name.isidentifier():
        raise CanopyError(f"A name in a checkpoint must be an identifier, not {name!r}.")
    if isinstance(value, Field):
        _check_own(name, value, job)
        grids += [] if value.grid in grids else [value.grid]
        return {"kind": "field", "grid": grids.index(value.grid)}
    if isinstance(value, np.ndarray | np.number | np.bool_ | complex):
        values.numbers(value, f"The array {name}")
        return {"kind": "array" if isinstance(value, np.ndarray) else "scalar"}
    try:
        json.dumps(value, default=_json_number)
        _check_keys(value)
    except (TypeError, ValueError) as error:
        raise CanopyError(
            f"{name} cannot go into a checkpoint: {error}.\n"
            "Give each field or array a name of its own; anything else must be plain JSON data."
        ) from None
    return {"kind": "json", "value": value}


def _check_own(name: str, field: Any, job: Job) -> None:
    if not isinstance(field, Field) or view_of(field).domain.scope is not runner_of(job).scope:
        raise CanopyError(f"{name} is not a field of this job.")


def _check_keys(value: Any) -> None:
    """JSON would turn any other key into a string."""
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        raise TypeError("the keys of a dict must be strings")
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _check_keys(item)


def _json_number(value: Any) -> Any:
    if not isinstance(value, np.integer | np.floating | np.bool_):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.item()


def _npy(array: np.ndarray[Any, Any]) -> bytes:
    return npy_header(array.shape, array.dtype) + array.tobytes()


def _read(
    path: str | os.PathLike[str], job: Job, into: dict[str, Field]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The index, and the state with all of its fields made anew."""
    call, world = "load_checkpoint()", runner_of(job).scope.world
    with contextlib.ExitStack() as stack:
        with world.together(call):
            if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for a writer
                raise CanopyError("it is a directory, a pipe or a device, not a file.")
            file = stack.enter_context(open(path, "rb"))
            archive = stack.enter_context(zipfile.ZipFile(file))
            index = _read_index(archive, os.fstat(file.fileno()).st_size)
            state = _read_entries(archive, file, index)
        if len(set(world.gather(call, tuple(x.CRC for x in archive.infolist())))) > 1:
            raise CanopyError("the ranks find different files there. Use a folder that all share.")
        with world.together(call):
            fields = _blank_fields(index, state, job, into)
        for name, field in fields.items():
            members.read_field(file, world, state[name][0], view_of(field))
    return index, state | fields


def _read_index(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    for member in archive.infolist():
        if member.compress_type != zipfile.ZIP_STORED or member.file_size > file_size:
            raise ValueError(f"the size of {member.filename} is wrong")
    index: dict[str, Any] = json.loads(archive.read(INDEX))
    if index["version"] != VERSION:
        raise CanopyError(
            f"it has format version {index['version']}, and this release reads version {VERSION}. "
            "Upgrade Canopy."
        )
    return index


def _read_entries(
    archive: zipfile.ZipFile, file: BinaryIO, index: dict[str, Any]
) -> dict[str, Any]:
    """The values by name; of a field only its place in the file and its `outside`."""
    state: dict[str, Any] = {}
    for name, entry in index["entries"].items():
        if entry["kind"] == "field":
            stored = members.find(archive, file, f"{name}.npy")
            outside = members.read_array(archive, f"{name}.outside.npy")
            shape = (*index["grids"][entry["grid"]]["shape"], *outside.shape)
            if (stored.shape, stored.dtype) != (shape, outside.dtype):
                raise ValueError(f"{name} does not fit its grid or its outside")
            state[name] = stored, outside
        elif entry["kind"] == "json":
            state[name] = entry["value"]
        elif entry["kind"] in ("array", "scalar"):
            array = members.read_array(archive, f"{name}.npy")
            state[name] = array if entry["kind"] == "array" else array[()]
        else:
            raise ValueError(f"{name} is of an unknown kind")
    return state


def _blank_fields(
    index: dict[str, Any], state: dict[str, Any], job: Job, into: dict[str, Field]
) -> dict[str, Field]:
    entries, grids, fields = index["entries"], {}, {}
    for name, field in into.items():
        _check_own(name, field, job)
        if entries.get(name, {}).get("kind") != "field":
            raise CanopyError(f"it has no field called {name}, only: {', '.join(entries)}.")
        shape, (stored, _) = tuple(index["grids"][entries[name]["grid"]]["shape"]), state[name]
        saved = _form(stored.dtype, stored.shape[len(shape) :], shape)
        if saved != (given := _form(field.dtype, field.shape, field.grid.shape)):
            raise CanopyError(f"its {name} is {saved}, but the field given is {given}.")
        grids[entries[name]["grid"]] = field.grid
    for name, entry in entries.items():
        if entry["kind"] != "field":
            continue
        if entry["grid"] not in grids:
            described = index["grids"][entry["grid"]]
            boundary = ["periodic" if wraps else "open" for wraps in described["periodic"]]
            grids[entry["grid"]] = job.grid(described["shape"], boundary)
        grid = into[name].grid if name in into else grids[entry["grid"]]
        stored, outside = state[name]
        fields[name] = grid.field(stored.shape[grid.ndim :], stored.dtype, outside)
    return fields


def _form(dtype: np.dtype[Any], site_shape: tuple[int, ...], extents: tuple[int, ...]) -> str:
    return f"{dtype.name} of shape {site_shape} on a grid of {'x'.join(map(str, extents))}"


def _copy(source: Field, target: Field) -> None:
    """The two share a grid and a shape, and so are cut into the same slabs."""
    view = view_of(source)
    slabs = view.slabs(view.domain.held)
    view_of(target).assign(lambda *_: view.get(next(slabs)))
