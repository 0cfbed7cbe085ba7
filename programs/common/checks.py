"""What a program refuses before any work."""

from os.path import exists, isdir, isfile
from pathlib import Path

import canopy
from programs.common import ranks


def positive(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise canopy.CanopyError(f"{name} must be at least 1, not {count}.")


def inputs(job: canopy.Job, **paths: Path | None) -> None:
    """Each file that is given, by its option's name, must be one that every rank can read whole."""

    def refuse_pipes() -> None:
        for name, path in paths.items():
            if path is not None and exists(path) and not (isfile(path) or isdir(path)):
                raise canopy.CanopyError(
                    f"Every rank reads --{name}, but {path} is a pipe or a device, which only one "
                    "can read.\nSave the data in a file, and give its name."
                )

    if job.ranks > 1:
        ranks.on_each(job, refuse_pipes)  # together, since each rank has its own /dev/stdin


def outputs(job: canopy.Job, **paths: Path | None) -> None:
    """Each file that is given, by its option's name, must be one that the run can write."""
    given = {f"--{name}": path for name, path in paths.items() if path is not None}
    if given:
        unless = f"leave out {' and '.join(given)}"
        canopy.refuse_prediction(job, "A prediction has no values to write.", unless)
    for path in given.values():
        canopy.check_writable(path)


def different(**paths: Path | None) -> None:
    """No two of the files that are given may be one."""
    given = [Path(path).resolve() for path in paths.values() if path is not None]
    if len(set(given)) < len(given):
        *first, last = paths
        raise canopy.CanopyError(f"{', '.join(first)} and {last} must be different files.")


def room_for_maps(job: canopy.Job, sites: int, site_bytes: int) -> None:
    """For a program whose maps fill the memory even in a prediction, which is thus no remedy."""
    if not job.predict:
        needed, what = sites * site_bytes // job.ranks, "The fields and their maps"
        canopy.check_memory(needed, what, "Use a smaller --size.")


def no_prediction(job: canopy.Job) -> None:
    """For a program whose addresses depend on values."""
    canopy.refuse_prediction(
        job, "Where this program reads or writes depends on values, and a prediction has none."
    )
