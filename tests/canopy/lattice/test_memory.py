"""How much memory the process may use, and what counts against it."""

import gc
import resource

import pytest

import canopy
from canopy.lattice import memory
from tests.canopy.common import copy

MIB = 1 << 20


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Stands in for the kernel's files on control groups."""

    def describe(own_groups, files):
        for name, text in {"own": own_groups, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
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
