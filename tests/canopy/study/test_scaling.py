import csv

import attrs
import pytest

import canopy
from canopy import study


def test_strong_scaling_is_a_list_of_plain_runs(stencil):
    points = study.scale(stencil, nodes=[1, (2, 2)]).to_dict()["points"]
    assert [(x["nodes"], x["multithreading"]) for x in points] == [
        (1, False),
        (1, True),
        (4, False),
        (4, True),
    ]
    job = canopy.Job(nodes=4)
    stencil(job)
    alone = job.report()
    assert points[3]["speedup"] == points[0]["emulated_seconds"] / alone.emulated_seconds
    assert points[3]["speedup"] == pytest.approx(4 * alone.efficiency)
    assert points[3]["coalescing_degree"] == alone.coalescing_degree


def test_weak_scaling_multiplies_the_share_by_a_balanced_layout(stencil):
    nodes = [1, 12, (1, 3)]
    series = study.scale(stencil, {"lattice": (2, 4)}, nodes=nodes, weak=True, multithreading=True)
    points = series.to_dict()["points"]
    assert [x["size"] for x in points] == [[2, 4], [8, 12], [2, 12]]
    assert [x["result"]["layout"] for x in points] == [[1, 1], [4, 3], [1, 3]]
    assert [x["speedup"] for x in points] == pytest.approx(
        [x["nodes"] * x["efficiency"] for x in points]
    )
    assert "weak scaling" not in str(series.notes)


def test_the_side_of_a_square_needs_square_layouts(stencil):
    def square(job, *, side: int = 4):
        return stencil(job, lattice=(side, side))

    right = study.scale(square, nodes=[1, (2, 2)], weak="side", multithreading=True)
    wrong = study.scale(square, nodes=[1, 4], weak="side", multithreading=True)
    assert [point.size for point in right.points] == [4, 8]
    assert "weak scaling" not in str(right.notes)
    assert "varies 4.0-fold" in wrong.notes[-1]


def test_a_scan_of_threads_runs_once_without_them(stencil):
    jobs = []
    series = study.scan(
        lambda job: jobs.append(job) or stencil(job), parameter="threads", values=[1, 64], nodes=4
    )
    off, few, off_again, many = (x["coalescing_degree"] for x in series.to_dict()["points"])
    assert len(jobs) == 3
    assert off == off_again == 1 and few < many == 8


def test_a_scan_of_the_machine(stencil):
    series = study.scan(stencil, parameter="node.flop_rate", values=[1e6, 3e6])
    assert [point.speedup for point in series.points] == pytest.approx([1, 1, 3, 3])


@pytest.mark.parametrize("values", [[[1, 2]], [1, 2], [[1], []]])
def test_each_parameter_needs_its_list(stencil, values):
    with pytest.raises(canopy.CanopyError, match="list"):
        study.scan(stencil, parameter=["threads", "node.flop_rate"], values=values)


@pytest.mark.parametrize("values", [[0, 1e-6], [1e-6]])
def test_any_values_can_be_drawn(stencil, tmp_path, values):
    series = study.scan(stencil, parameter="node.thread_switch", values=values, nodes=2)
    series.plot(tmp_path / "scan.svg")
    assert "1e-6" in (tmp_path / "scan.svg").read_text()


def test_names_stay_text(stencil, tmp_path):
    name = r'=SUM(1,"2") $\frac{$ <b>'
    machine = attrs.evolve(canopy.Machine.load("acpmaps"), name=name)
    series = study.scale(stencil, nodes=[1], machine=machine)
    series.to_csv(tmp_path / "s.csv")
    assert next(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))["machine"] == (
        f"'{name}"
    )
    assert "<b>" not in series._repr_html_()  # this draws the title too


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": 4}, "nodes is a list"),
        ({"nodes": []}, "nodes is a list"),
        ({"nodes": [(2, 2, 2)], "weak": True}, "cannot multiply"),
        ({"options": {"steps": 1.5}}, "expected a whole number, not '1.5'"),
        ({"options": {"steps": True}}, "expected a whole number"),
        ({"options": {"lattice": [4, 4.5]}}, "expected whole numbers"),
        ({"weak": "extent"}, "no option extent"),
        ({"weak": True, "options": {"lattice": None}}, "one node's share"),
    ],
)
def test_a_slip_is_named(stencil, arguments, message):
    with pytest.raises(canopy.CanopyError, match=message):
        study.scale(stencil, **arguments)


@pytest.mark.parametrize(
    ("program", "options", "nodes", "sizes"),
    [
        ("multigrid", {"size": 2, "cycles": 1}, None, [2, 4, 8]),
        ("multigrid", {"size": 2, "cycles": 1}, [27, (2, 2, 2)], [6, 4]),
        ("jacobi", {"size": 8, "iterations": 1}, [1, 2, 4], [(8, 8), (16, 8), (16, 16)]),
    ],
)
def test_a_side_grows_by_the_root_of_the_nodes(program, options, nodes, sizes):
    series = study.scale(program, options, nodes=nodes, weak=True, multithreading=True)
    assert [point.size for point in series.points] == sizes
    assert "weak scaling" not in str(series.notes)


def test_a_note_names_the_runs_that_it_is_about():
    series = study.scale("fft", {"size": (8, 8), "method": "transpose"}, nodes=[2, 4])
    owners = [note.partition(": ")[0] for note in series.notes if "The collective" in note]
    assert owners == ["With 2 nodes"] * 3 + ["With 4 nodes"] * 3


@pytest.mark.parametrize("machine", ["fugaku", "acpmaps"])
def test_energy_shows_if_the_machine_gives_its_power(stencil, tmp_path, machine):
    stencil(job := canopy.Job(machine=machine, nodes=4))
    joules = job.report().energy_joules
    series = study.scale(stencil, nodes=[4], machine=machine, multithreading=True)
    series.to_csv(tmp_path / "s.csv")
    line = next(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert series.to_dict()["points"][0]["energy_joules"] == joules
    assert line["energy_joules"] == str(joules or "")
    assert ("modelled energy" in str(series)) == (machine == "fugaku")


def test_no_emulated_time_gives_no_speedup(tmp_path):
    async def shift(site, u):
        site.write(u, await site.read(u, (1,)))

    def free(job):
        job.sweep(shift, job.grid(8).field(dtype=int))

    series = study.scale(free, nodes=[1, 4], multithreading=True)
    assert [point["speedup"] for point in series.to_dict()["points"]] == [None, None]
    assert str(series).split().count("-") >= 2
    series.plot(tmp_path / "s.svg")
    comparison = study.compare(free)
    assert comparison.speedup is None and "emulated time: -" in str(comparison)


def test_a_scan_takes_objects_as_well_as_text(stencil):
    machine = canopy.Machine.load("acpmaps")
    values = [
        [machine, machine.with_settings({"node.flop_rate": 1e6})],
        [None, canopy.Coalescing(keep=True, hops=2)],
        [None, [1, 0, 3, 2]],
    ]
    keys = ["machine", "coalescing", "placement"]
    jobs = []
    series = study.scan(lambda job: jobs.append(job), parameter=keys, values=values, nodes=4)
    last = series.to_dict()["points"][-1]
    assert [last[key] for key in keys] == ["acpmaps (2)", "keep+hops=2", "[1,0,3,2]"]
    assert (jobs[-1].machine, jobs[-1].coalescing) == (values[0][1], values[1][1])
    assert len(jobs) == 8 + 4  # the policy makes no difference with multithreading off
