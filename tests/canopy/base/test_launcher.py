"""What a launcher's variables, `CANOPY_MPI` and MPI itself make of a process."""

import os
import sys
from types import SimpleNamespace

import pytest

from canopy.base import launcher
from tests.launching import launch

SIGNS = ["PMIX_RANK", "PMI_ID", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE", "FLUX_TASK_RANK"]


def step(tasks):
    return {"SLURM_STEP_NUM_TASKS": str(tasks), "SLURM_PROCID": "0"}


@pytest.fixture
def place(monkeypatch):
    """`sees` is the rank and the size that MPI gives, or None if mpi4py is missing."""

    class Package:
        def __init__(self, rank, size):
            world = SimpleNamespace(rank=rank, size=size)
            self.loaded = SimpleNamespace(
                COMM_WORLD=world, Is_initialized=lambda: True, Is_finalized=lambda: False
            )

        def __getattr__(self, name):  # as if it were loaded only by an import
            if name != "MPI" or sys._getframe(1).f_code.co_name == "launch":
                raise AttributeError(name)
            return self.loaded

    def find(sees, **variables):
        monkeypatch.setattr(os, "environ", variables)
        monkeypatch.setitem(sys.modules, "mpi4py", sees and Package(*sees))
        return launcher.launch.__wrapped__()

    return find


@pytest.mark.parametrize("slurm", [{}, step(1), step(2)])
@pytest.mark.parametrize("sign", [*SIGNS, "CANOPY_MPI"])
def test_on_any_sign_mpi_is_asked(place, sign, slurm):
    assert place((1, 3), **{sign: "1"}, **slurm)[:3] == (1, 3, None)
    assert os.environ["CANOPY_MPI"] == "0"  # for its children


@pytest.mark.parametrize(
    "variables",
    [
        {},
        step(1),
        {"SLURM_PROCID": "0", "SLURM_NTASKS": "8"},
        {"PMI_RANK": "0", "PMI_SIZE": "1", **step(4)},
        {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1", "PMIX_RANK": "0"},
        {"CANOPY_MPI": "0", "PMIX_RANK": "1", **step(4)},
        {"CANOPY_MPI": "False", "PMIX_RANK": "1"},
    ],
)
@pytest.mark.parametrize("sees", [None, (1, 3)])
def test_a_process_that_is_alone_needs_no_mpi(place, variables, sees):
    assert place(sees, **variables)[:3] == (0, 1, None)


def test_a_step_of_one_task_needs_no_mpi4py(place):
    assert place(None, PMIX_RANK="0", **step(1))[:3] == (0, 1, None)
    assert "mpi4py does not load" in place(None, PMIX_RANK="1", **step(1)).fault


@pytest.mark.parametrize(("sign", "value"), [*((x, "0") for x in SIGNS), ("CANOPY_MPI", "1")])
def test_a_missing_mpi4py_is_named(place, sign, value):
    fault = place(None, **{sign: value}).fault
    assert fault.startswith(sign) and "mpi4py does not load" in fault and "pip install" in fault


@pytest.mark.parametrize(
    ("variables", "first_sees_fault"),
    [
        (step(2), True),
        ({"PMIX_RANK": "0", **step(2)}, True),
        ({"PMI_ID": "0", "MPI_LOCALNRANKS": "2"}, True),
        ({"PMIX_RANK": "1"}, False),
        ({"PMIX_RANK": "1", "CANOPY_MPI": "1"}, False),
    ],
)
def test_ranks_that_mpi_does_not_see_are_an_error(place, variables, first_sees_fault):
    found = place((0, 1), **variables)
    assert "but MPI sees 1" in found.fault and found.first_sees_fault == first_sees_fault


def test_the_switch_wins_over_slurm_but_not_silently(place, capsys):
    assert place((0, 1), CANOPY_MPI="1", **step(4))[:3] == (0, 1, None)
    assert "this process runs alone" in capsys.readouterr().err


def test_a_mistyped_switch_is_refused(place):
    assert place((0, 2), CANOPY_MPI="2").fault == "CANOPY_MPI is 0 or 1, not '2'."


def test_ranks_that_reach_their_launcher_through_a_port_join():
    program = "import os, canopy; os.write(1, b'%d ' % canopy.Job().ranks)"
    done = launch(2, "-c", program, options=["-pmi-port"], **step(1))
    assert (done.returncode, done.stdout) == (0, "2 2 ")
