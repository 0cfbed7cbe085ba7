import numpy as np
import pytest

from canopy.study.loading import modules

CHROMA = [0.034234, 0.694755, 0.034269, 0.00598865, 0.00166017, 0.000545867, 0.00018601, 6.4102e-05]


def test_the_common_options_reach_the_job(canopy, write):
    words = "--machine delta --nodes 4 --threads 7 --no-multithreading --engine actors --workers 1"
    found = canopy(f"run ring.py {words} --json").json
    report = found["report"]
    assert found.keys() == {"result", "report"}
    assert found["result"] == {"sites": 8.0}
    assert (report["machine"], report["nodes"], report["threads"]) == ("delta", 4, 7)
    assert not report["multithreading"]
    assert report["remote_reads"] == 8
    assert report["tasks"]["pull"]["engine"] == "actors"


def test_the_seed_and_the_programs_own_machine(canopy, write):
    write("MACHINE = 'delta'\ndef main(job): return {'seed': job.seed}")
    found = canopy("run mine.py --seed 5 --json").json
    assert (found["result"]["seed"], found["report"]["machine"]) == (5, "delta")


def test_the_programs_own_thread_limit_holds_unless_one_is_given(canopy, write):
    write("THREADS = 9\ndef main(job): pass")
    assert canopy("run mine.py --json").json["report"]["threads"] == 9
    assert canopy("run mine.py --threads 3 --json").json["report"]["threads"] == 3
    assert canopy("compare mine.py --json").json["on"]["report"]["threads"] == 9
    write("THREADS = 'many'\ndef main(job): pass")
    assert "THREADS in mine.py" in canopy("run mine.py").refusal


def test_the_phases_are_printed_and_in_the_json(canopy, write):
    write("""
        import ring

        def main(job):
            with job.phase("warming"):
                ring.main(job)
            ring.main(job)
    """)
    assert canopy("run mine.py --json").json["report"]["phases"]["warming"]["sweeps"] == 2
    assert "\nwarming " in canopy("run mine.py").out


def test_set_changes_the_machine(canopy, write):
    slow, fast = (
        canopy(f"run ring.py --set node.flop_rate={rate} --json").json["report"]
        for rate in ("1e6", "4e6")
    )
    assert slow["emulated_seconds"] == pytest.approx(4 * fast["emulated_seconds"])


def test_the_result_prints_above_the_report(canopy, write):
    status, out, err = canopy("run ring.py --nodes 2")
    assert (status, err) == (0, "")
    assert out.startswith("sites  8\n\nacpmaps, 2 nodes, multithreading on")


def test_json_is_alone_and_valid(canopy, write):
    write("""
        import dataclasses, os, pathlib
        import numpy as np
        print("importing")

        @dataclasses.dataclass
        class Fit:
            slope: float

        def main(job):
            print("working")
            os.write(1, b"from C")
            return {
                "array": np.array([[1, np.nan], [np.inf, -np.inf]], np.float32),
                "scalars": (np.int8(3), np.True_, np.longdouble(0.5), None),
                "complex": np.array([1 + 2j]),
                np.int64(7): pathlib.Path("a"),
                "fit": Fit(np.float64(2)),
            }
    """)
    outcome = canopy("run mine.py --json")
    assert outcome.json["result"] == {
        "array": [[1, "NaN"], ["Infinity", "-Infinity"]],
        "scalars": [3, True, 0.5, None],
        "complex": [{"real": 1, "imag": 2}],
        "7": "a",
        "fit": {"slope": 2},
    }
    assert all(text in outcome.err for text in ("importing", "working", "from C"))


def test_an_async_program_imports_its_sibling(canopy, write):
    write("async def count(site): return 1", "lab/counting_tasks.py")
    write(
        """
        from counting_tasks import count

        async def main(job):
            return {"sites": await job.sweep_async(count, over=job.grid(5))}

        if __name__ == "__main__":
            raise SystemExit(9)
        """,
        "lab/random.py",
    )
    assert canopy("run lab/random.py --json").json["result"] == {"sites": 5}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "needs a function like `def main(job"),
        ("def main(): pass", "takes the job first"),
        ("\ndef main(job:", "mine.py, line 2 is not valid Python"),
        ("def main(job):\n    job.grid(0)", "Called from mine.py, line 2."),
    ],
)
def test_a_bad_file_is_refused(canopy, write, source, message):
    write(source)
    assert message in canopy("run mine.py").refusal


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run absent.py", "Cannot read absent.py: No such file"),
        ("run heatbat", "Did you mean heatbath?"),
        ("run", "Name a program: cg"),
        ("cg", "Did you mean run cg?"),
        ("compar cg", "Did you mean compare?"),
    ],
)
def test_a_wrong_name_is_refused(canopy, line, message):
    assert message in canopy(line).refusal


def test_a_program_that_cannot_be_imported_spoils_no_other(canopy, monkeypatch):
    programs = modules.installed("program") | {"broken": "no_such_module"}
    monkeypatch.setattr(modules, "installed", lambda kind: programs)
    assert "broken cannot be loaded: No module named" in canopy("run broken").refusal
    assert "--kappa" in canopy("run cg --help").out


def test_a_missing_file_is_a_bad_option_only_if_an_option_names_it(canopy, write):
    write("def main(job, *, file='own.dat'): open(file)")
    assert "Cannot open absent: No such file" in canopy("run mine.py --file absent").refusal
    assert "Traceback" in canopy("run mine.py").err


def test_an_error_in_a_task_keeps_its_note(canopy, write):
    write("""
        import canopy
        async def fussy(site):
            if site.coords[0] == 2:
                raise canopy.CanopyError("Not here.")
        def main(job):
            job.sweep(fussy, over=job.grid(4))
    """)
    message = canopy("run mine.py").refusal
    assert "Not here." in message and "(2,)" in message


def test_no_convergence_exits_1(canopy, write):
    write("import canopy\ndef main(job): raise canopy.ConvergenceError('Stuck.')")
    assert canopy("run mine.py") == (1, "", "canopy: Stuck.\n")


def test_an_error_comes_out_of_a_nursery(canopy, write):
    write("""
        import trio
        async def main(job):
            async with trio.open_nursery():
                job.grid(0)
    """)
    assert "shape" in canopy("run mine.py").refusal


def test_a_bug_shows_its_traceback_from_the_program_on(canopy, write):
    write("def main(job):\n    return 1 / 0")
    status, _, err = canopy("run mine.py")
    assert status == 1
    assert 'mine.py", line 2, in main' in err.splitlines()[1]
    assert "ZeroDivisionError" in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--plot absent/run.png", "Cannot write absent/run.png"),
        ("--plot run.txt", "must end in .png"),
        ("--trace .", "is a directory"),
        ("--plot run.png --trace run.png", "name one file"),
    ],
)
def test_a_bad_output_is_found_before_the_work(canopy, write, words, message):
    write("def main(job): print('working')")
    assert message in canopy(f"run mine.py {words}").refusal


def test_pictures_and_trace_are_written(canopy, write, tmp_path):
    outcome = canopy("run ring.py --nodes 4 --plot run.png --trace run.json --json")
    assert outcome.json["report"]["sweeps"] == 2
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "run.json").read_text().count('"name":"pull"') == 2


def test_cg_gives_chromas_pion_correlator(canopy, shared):
    words = "--kappa 0.11 --time-boundary dirichlet --source 0,0,0,1 --pion --nodes 16 --json"
    found = canopy(f"run cg {words} --gauge", shared / "data/gauge/chroma_gfix.cfg1").json
    np.testing.assert_allclose(found["result"]["pion"], CHROMA, rtol=1e-5)
    assert {task["engine"] for task in found["report"]["tasks"].values()} == {"compiled"}
