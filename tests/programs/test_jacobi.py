import json
import math

import numpy as np
import pytest
from PIL import Image

import canopy
from programs import jacobi
from programs.formats import images

PICTURE = np.random.default_rng(3).integers(0, 256, (7, 12), np.uint8)


def around(image, outside):
    padded = np.pad(image.astype(float), 1, constant_values=outside)
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


def edges_of(image, outside):
    return around(image, outside) - 4.0 * image


def history(edge, outside, count):
    """Δ and the mean after each iteration."""
    old = np.full(edge.shape, float(outside))
    for _ in range(count):
        new = (around(old, outside) - edge) / 4
        yield math.sqrt(np.mean((new - old) ** 2)), new.mean()
        old = new


def run(machine="qcdoc", engine="compiled", nodes=4, seed=0, **options):
    job = canopy.Job(machine=machine, nodes=nodes, engine=engine, seed=seed)
    return jacobi.main(job, **options), job.report()


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "in.png")
    return tmp_path / "in.png"


def test_it_stops_at_the_first_delta_within_the_tolerance(picture):
    steps = list(history(edges_of(PICTURE, 255), 255, 200))
    count = next(n for n, (delta, _) in enumerate(steps, 1) if delta <= 0.03)
    result, report = run(image=picture)
    assert result["iterations"] == report.sweeps == count
    assert (result["delta"], result["mean"]) == pytest.approx(steps[count - 1], rel=1e-10)


@pytest.mark.parametrize("outside", [0, 255])
def test_a_picture_comes_back_from_itself_and_from_its_edges(tmp_path, picture, outside):
    np.savetxt(tmp_path / "in.dat", edges_of(PICTURE, outside), "%d", header="12 7", comments="")
    for source in {"image": picture}, {"edges": tmp_path / "in.dat"}:
        result, _ = run(**source, outside=outside, tolerance=1e-4, out=tmp_path / "out.pgm")
        assert result["size"] == [12, 7]
        with Image.open(tmp_path / "out.pgm") as image:
            assert np.array_equal(image, PICTURE)


def test_clipped_pixels_are_pointed_out(tmp_path, capsys):
    (tmp_path / "in.dat").write_text("1 1 -40")
    run(edges=tmp_path / "in.dat", out=tmp_path / "out.png")
    assert "clipped" in capsys.readouterr().err


def test_both_engines_agree_with_the_same_transfers():
    slow, on_actors = run(engine="actors", size=(9, 6), iterations=3)
    fast, compiled = run(size=(9, 6), iterations=3)
    assert (slow["delta"], slow["mean"]) == pytest.approx((fast["delta"], fast["mean"]), rel=1e-13)
    assert on_actors.transfers == compiled.transfers > 0
    assert on_actors.emulated_seconds == compiled.emulated_seconds


def test_the_seed_changes_the_answer_and_no_machine_does():
    expected, _ = run(nodes=1, size=10, iterations=3)
    assert run(seed=1, size=10, iterations=3)[0] != expected
    for machine in canopy.Machine.presets():
        assert run(machine, nodes=6, size=10, iterations=3)[0] == expected


def test_no_iterations_leave_the_first_guess():
    result, _ = run(size=4, iterations=0, outside=9)
    assert result == {"size": [4, 4], "iterations": 0, "delta": None, "mean": 9}


def test_no_convergence_is_an_error_and_writes_nothing(tmp_path):
    with pytest.raises(canopy.ConvergenceError, match="after 5 iterations"):
        run(size=8, max_iterations=5, out=tmp_path / "out.png")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tolerance": 0.1, "iterations": 3}, "not both"),
        ({"tolerance": 0.0}, "positive"),
        ({"tolerance": math.nan}, "positive"),
        ({"iterations": -1}, "negative"),
        ({"max_iterations": 0}, "at least 1"),
        ({"size": 8, "image": "in.png"}, "only one"),
        ({"size": (8, 8, 8)}, "width x height"),
        ({"size": 0}, "positive"),
        ({"outside": math.inf}, "grey level"),
        ({"out": "out.jpg"}, "must end in"),
        ({"out": "no/such/folder/out.png"}, "Cannot write"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, cause):
    job = canopy.Job()
    with pytest.raises(canopy.CanopyError, match=cause):
        jacobi.main(job, **options)
    assert job.report().sweeps == 0


@pytest.mark.parametrize("name", ["edge/edge192x128.pgm", "edge/edge768x768.pgm"])
def test_epccs_files_give_their_known_means(shared, name):
    expected = json.loads((shared / "data/expected.json").read_text())[name]["expected"]
    for count, mean in expected["mean_after_iterations"].items():
        result, _ = run(edges=shared / "data" / name, iterations=int(count))
        assert result["mean"] == pytest.approx(mean, rel=1e-12)


def test_epccs_edges_converge_to_an_integer_image(shared, tmp_path):
    name = "edge/edge192x128.pgm"
    expected = json.loads((shared / "data/expected.json").read_text())[name]["expected"]
    result, _ = run(edges=shared / "data" / name, tolerance=1e-5, out=tmp_path / "out.png")
    assert result["mean"] == pytest.approx(expected["exact_mean"], abs=0.05)
    with Image.open(tmp_path / "out.png") as image:
        edge = edges_of(np.asarray(image), 255)
    assert np.array_equal(edge, images.read_edges(shared / "data" / name))
