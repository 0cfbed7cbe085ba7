"""Each built-in program whose sweeps do not depend on values can be predicted."""

import pytest

import canopy
from canopy.study.loading.program import Program

PREDICTABLE = [
    ("cg", {"lattice": (4, 4, 2, 4), "iterations": 2, "pion": True}),
    ("cg", {"lattice": (4, 4, 2, 2), "iterations": 2, "collapse": True, "precision": "single"}),
    ("heatbath", {"lattice": (4, 4, 2, 2), "warmup": 0, "sweeps": 1, "overrelax": 1}),
    ("hmc", {"lattice": (4, 4, 2, 2), "warmup": 0, "trajectories": 2, "steps": 1}),
    ("flow", {"lattice": (4, 4, 4, 8), "time": 0.1}),
    ("fft", {"size": (8, 16)}),
    ("fft", {"size": (8, 16), "method": "transpose"}),
    ("jacobi", {"size": (12, 9), "iterations": 3}),
    ("multigrid", {"size": 8, "cycles": 2, "cg": True}),
    ("multigrid", {"size": 8, "cycles": 1, "wide_halos": True}),
    ("stream", {"size": 100, "repeats": 1}),
    ("su3", {"products": 100, "repeats": 1}),
    ("pingpong", {"sizes": (128, 256)}),
]


def run(name, options, predict):
    program = Program.load(name)
    job = program.job({"machine": program.machine(None), "nodes": 8, "predict": predict})
    return program.run(job, options).to_dict()


def unmeasured(figures):
    if not isinstance(figures, dict):
        return figures
    return {key: unmeasured(value) for key, value in figures.items() if key != "wall_seconds"}


@pytest.mark.parametrize(("name", "options"), PREDICTABLE)
def test_the_report_is_the_real_one_and_no_result_is_made_up(name, options):
    predicted, real = run(name, options, True), run(name, options, False)
    assert unmeasured(predicted["report"]) == unmeasured(real["report"])
    for key, value in predicted["result"].items():
        parts = (
            value.values()
            if isinstance(value, dict)
            else value
            if isinstance(value, list)
            else [value]
        )
        assert value == real["result"][key] or set(parts) == {None}, key


@pytest.mark.parametrize(
    ("name", "options", "remedy"),
    [
        ("cg", {}, "--iterations"),
        ("jacobi", {}, "--iterations"),
        ("multigrid", {}, "--cycles"),
        ("index-gather", {"size": 64}, "Run it without --predict"),
        ("histogram", {"size": 64}, "Run it without --predict"),
        ("sparse-cg", {"iterations": 2}, "Run it without --predict"),
        ("graph", {"iterations": 2}, "Run it without --predict"),
        ("heatbath", {"save": "u"}, "Leave out --save"),
        ("heatbath", {"checkpoint": "c"}, "Leave out --checkpoint"),
        ("hmc", {"checkpoint": "c"}, "Leave out --checkpoint"),
        ("flow", {"plot": "a.png"}, "Leave out --plot"),
        ("gauge", {"file": "a", "out": "b"}, "Leave out --out"),
        ("fft", {"size": (8,), "out": "f.npy"}, "Leave out --out"),
        ("jacobi", {"iterations": 1, "out": "a.png"}, "Leave out --out"),
        ("multigrid", {"size": 4, "cycles": 1, "out": "u.npy"}, "Leave out --out"),
    ],
)
def test_anything_else_is_refused_and_writes_nothing(monkeypatch, tmp_path, name, options, remedy):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(canopy.PredictionError, match=remedy):
        run(name, options, True)
    assert not list(tmp_path.iterdir())


def test_scaling_predicts_where_it_can_and_runs_where_it_cannot():
    for options, predicted in (({"iterations": 2}, True), ({"tolerance": 50.0}, False)):
        series = canopy.study.scale("jacobi", options | {"size": 16}, nodes=[1, 4])
        assert {point.run.predicted for point in series.points} == {predicted}
