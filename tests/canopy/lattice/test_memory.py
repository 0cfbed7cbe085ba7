"""How much memory the process may use, and what counts against it."""

import gc
import resource

import pytest

import canopy
from canopy.base import control_groups
from canopy.lattice import memory
from tests.canopy.common import copy
from tests.launching import launch

MIB = 1 << 20


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Stands in for the kernel's files on control groups."""

    def describe(own_groups, files):
        for name, text in {"own": own_groups, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(control_groups, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(control_groups, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_held", type(memory._held)())
    monkeypatch.setattr(memory, "limit", memory.limit.__wrapped__)
    return describe


@pytest.mark.parametrize(
    ("own_groups", "files"),
    [
        ("0::/", {"memory.max": 64 * MIB}),
        ("0::/job/step", {"job/memory.max": 64 * MIB, "job/step/memory.max": "max"}),
        ("5:cpu:/a\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 64 * MIB}),
        ("4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": 64 * MIB}),
    ],
)
def test_a_control_group_limits_the_fields(system, own_groups, files):
    system(own_groups, files)
    grid = canopy.Job().grid((1024, 1024))
    grid.field(7)
    with pytest.raises(canopy.CanopyError, match=r"72 MiB, .* batch job has 64 MiB.*\n.*--predict"):
        grid.field(9)


ON_RANKS = """
import pathlib, sys
import canopy
from canopy.base import control_groups
from canopy.lattice import memory
from canopy.ranks import joining, mpi

folder = control_groups._GROUPS = pathlib.Path(sys.argv[1])
control_groups._OWN_GROUPS = folder / f"own{joining.world().rank}"
world = mpi.MpiWorld()
joining.world = lambda: world
(folder / f"limit{world.rank}").write_text(repr(memory.limit()))
"""


def test_a_group_is_shared_by_the_ranks_in_it_and_by_no_others(system, tmp_path):
    groups = {"own0": "0::/job/pair/a", "own1": "0::/job/pair/b", "own2": "0::/job/single"}
    limits = {"job": 900, "job/pair": 400, "job/pair/a": 150, "job/pair/b": 250, "job/single": 350}
    system("", groups | {f"{name}/memory.max": most * MIB for name, most in limits.items()})
    done = launch(3, "-c", ON_RANKS, tmp_path)
    assert done.returncode == 0, done.stderr
    assert [(tmp_path / f"limit{rank}").read_text() for rank in range(3)] == [
        repr((150 * MIB, "this container or batch job has")),
        repr((200 * MIB, "each of the 2 ranks in this container or batch job has")),
        repr((300 * MIB, "each of the 3 ranks in this container or batch job has")),
    ]


def test_ulimit_limits_the_fields(system, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (64 * MIB, resource.RLIM_INFINITY))
    with pytest.raises(canopy.CanopyError, match="72 MiB, but ulimit allows 64 MiB"):
        canopy.Job().grid((1024, 1024)).field(9)


def test_the_spare_of_a_sweep_counts(system):
    system("0::/", {"memory.max": 12 * MIB})
    job = canopy.Job(engine="compiled")
    u = job.grid((1024, 1024)).field()
    with pytest.raises(canopy.CanopyError, match=r"spare copies would need 16 MiB.*\n.*--predict"):
        job.sweep(copy, u, u, (1, 0))


def test_other_jobs_count_until_they_are_dropped(system):
    system("0::/", {"memory.max": 12 * MIB})
    cycle = [canopy.Job().grid((1024, 1024)).field()]
    cycle.append(cycle)
    grid = canopy.Job().grid((1024, 1024))
    with pytest.raises(canopy.CanopyError, match="16 MiB"):
        grid.field()
    gc.disable()
    try:
        del cycle
        grid.field()
    finally:
        gc.enable()
