"""Tell whether this process is one of several ranks, and which one.

The environment only shows that there may be a launcher. MPI then has the last word.
"""

import functools
import os
import sys
from typing import NamedTuple

SWITCH = "CANOPY_MPI"

_WORDS = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
    "": None,
}
_RANKS_AND_SIZES = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",  # Open MPI
    "PMIX_RANK": "OMPI_COMM_WORLD_SIZE",  # prterun, and any other PMIx server, gives no size
    "PMI_RANK": "PMI_SIZE",  # MPICH and Intel MPI
    "PMI_ID": "",  # the same, through a port
    "MV2_COMM_WORLD_RANK": "MV2_COMM_WORLD_SIZE",  # MVAPICH
    "PALS_RANKID": "",  # HPE Cray
    "ALPS_APP_PE": "",  # Cray's aprun
    "FLUX_TASK_RANK": "FLUX_JOB_SIZE",
}
_SIZES_ON_HOST = {"PMI_ID": "MPI_LOCALNRANKS", "PALS_RANKID": "PALS_LOCAL_SIZE"}
_SLURM = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"  # srun; a batch script itself has no step
_INSTALL = 'Install it with `pip install ".[mpi]"` in Canopy\'s folder.'
_MATCH = "Use the launcher of the MPI library that mpi4py has loaded."


class Place(NamedTuple):
    """This process among the ranks that the launcher started.

    A `fault` says why they cannot work together. Then `size` is the fewest that there can be.
    """

    rank: int
    size: int
    fault: str | None = None
    first_sees_fault: bool = True  # rank 0 may have no sign that there are others


class _Sign(NamedTuple):
    """What one launcher's variables say."""

    variable: str
    rank: int
    size: int | None

    @property
    def stated(self) -> int:
        """The fewest ranks that there can be, as far as rank 0 can tell."""
        return self.size or _number(_SIZES_ON_HOST.get(self.variable, "")) or 1


@functools.cache
def launch() -> Place:
    """This process's place. With no sign of a launcher, it loads no MPI."""
    word, signs = _switch(), _signs()
    if word not in _WORDS:
        return _unjoined(signs, f"{SWITCH} is 0 or 1, not {os.environ[SWITCH]!r}.")
    if is_switched_off():
        return Place(0, 1)
    mpi = getattr(sys.modules.get("mpi4py"), "MPI", None)
    is_running = mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()
    if word or is_running or any(sign.size != 1 for sign in signs):
        return _from_mpi(signs, is_forced=bool(word))
    return Place(0, 1)


def is_launched() -> bool:
    """Whether a launcher started this process, even as the only rank."""
    return bool(_signs())


def is_switched_off() -> bool:
    return _WORDS.get(_switch()) is False


def speaks() -> bool:
    """Whether this is the one process that prints results and notices."""
    return launch().rank == 0


def notice(text: str) -> None:
    if speaks():
        print(f"canopy: {text}", file=sys.stderr)


def _switch() -> str:
    return os.environ.get(SWITCH, "").strip().lower()


def _signs() -> list[_Sign]:
    def read(rank: str, size: str) -> _Sign:
        return _Sign(rank, _number(rank) or 0, _number(size))

    signs = [read(*names) for names in _RANKS_AND_SIZES.items() if os.environ.get(names[0])]
    # An mpiexec in a batch job passes on the variables of the step that it runs in.
    if all(sign.size is None for sign in signs) and None not in map(_number, _SLURM):
        signs.append(read(*_SLURM))
    return signs


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _from_mpi(signs: list[_Sign], is_forced: bool) -> Place:
    # A step of one task may have started a launcher of many, which only its other ranks can tell.
    seems_alone = not is_forced and any(sign.size == 1 for sign in signs)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError, OSError) as error:
        if seems_alone and _fewest(signs) == 1:
            return Place(0, 1)
        cause = f"mpi4py does not load: {str(error).partition(os.linesep)[0]}"
        return _unjoined(signs, _fault(signs, cause, _INSTALL))
    if not MPI.Is_initialized() or MPI.Is_finalized():
        remedy = "Import canopy after MPI.Init() and before MPI.Finalize()."
        return _unjoined(signs, _fault(signs, "MPI is not running", remedy))
    if MPI.COMM_WORLD.size == 1 and _fewest(signs) > 1:
        fault = _fault(signs, "MPI sees 1", _MATCH)
        if not is_forced or _fewest([x for x in signs if x.variable not in _SLURM]) > 1:
            return _unjoined(signs, fault)
        print(f"canopy: {fault}\nAs {SWITCH} is 1, this process runs alone.", file=sys.stderr)
    if MPI.COMM_WORLD.size > 1 or any(sign.size != 1 for sign in signs):
        os.environ[SWITCH] = "0"  # a child inherits the launcher's variables, but is no rank
    return Place(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)


def _fewest(signs: list[_Sign]) -> int:
    return max((max(sign.stated, sign.rank + 1) for sign in signs), default=1)


def _unjoined(signs: list[_Sign], fault: str) -> Place:
    rank = next((sign.rank for sign in signs if sign.rank), 0)
    return Place(rank, _fewest(signs), fault, any(sign.stated > 1 for sign in signs))


def _fault(signs: list[_Sign], cause: str, remedy: str) -> str:
    if (size := max((sign.size or 0 for sign in signs), default=0)) > 1:
        evidence = f"The launcher started {size} ranks"
    elif sign := next((sign for sign in signs if sign.size is None), None):
        evidence = f"{sign.variable} shows that a launcher started this process"
    else:
        evidence = f"{SWITCH} is 1"
    return f"{evidence}, but {cause}.\n{remedy} For independent copies, set {SWITCH}=0."
