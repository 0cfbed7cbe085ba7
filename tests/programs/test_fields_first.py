"""A program makes its fields before its first sweep, so one that almost fits is refused at once."""

import pytest

import canopy
from programs import cg, fft, flow, hmc, jacobi, multigrid

CG = {"lattice": (2, 2, 2, 2), "iterations": 0}


@pytest.mark.parametrize(
    ("program", "options"),
    [
        (cg, CG),
        (cg, CG | {"collapse": True}),
        (flow, {"lattice": (2, 1, 1, 1), "time": 0.01}),
        (
            hmc,
            {"lattice": (2, 1, 1, 1), "start": "hot", "warmup": 0, "trajectories": 1, "steps": 1},
        ),
        (jacobi, {"size": 4, "iterations": 1}),
        (multigrid, {"size": 4, "cycles": 1, "cg": True}),
        (fft, {"size": (2, 2), "method": "transpose"}),
    ],
)
def test_no_field_is_made_after_a_sweep(monkeypatch, program, options):
    job, make = canopy.Job(machine="ideal", nodes=2, engine="actors"), canopy.Grid.field

    def field(*args, **kwargs):
        assert job.report().sweeps == 0
        return make(*args, **kwargs)

    monkeypatch.setattr(canopy.Grid, "field", field)
    monkeypatch.setattr(canopy.Job, "reset_report", lambda job: None)
    program.main(job, **options)
    assert job.report().sweeps
