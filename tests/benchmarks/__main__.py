"""`python -m tests.benchmarks [NAME ... | all]` prints the table, and fails on a missed target.

`NAME:8` or `NAME:1024:16` gives whole numbers, such as a size, to the function of that name.
"""

import importlib
import os
import subprocess
import sys

USUAL = {  # each benchmark's module
    "hopping": "qcd",
    "cg": "qcd",
    "solves": "qcd",
    "su3": "qcd",
    "heat_bath": "qcd",
    "flow": "flow",
    "jacobi": "stencils",
    "damped_jacobi": "stencils",
    "poisson": "poisson",
    "sparse_product": "irregular",
    "pointer_jumping": "irregular",
    "histogram_memory": "irregular",
    "algebra": "algebra",
    "field_fft": "fourier",
    "compile_times": "compiling",
    "two_workers": "overheads",
    "simulator": "simulator",
    "actors": "overheads",
    "small_sweep": "overheads",
    "first_sweep": "planning",
    "fft": "planning",
    "offsets": "planning",
    "transfers": "planning",
    "policies": "policies",
    "tune": "policies",
    "start_up": "whole_runs",
    "solve_memory": "whole_runs",
    "growth": "growth",
    "leak": "growth",
}
LONG = {
    "stencil_growth": "growth",
    "reproduction": "whole_runs",
    "prediction": "whole_runs",
    "million": "whole_runs",
    "grid_errors": "whole_runs",
    "cosma7": "cosma7",
    "aggregation": "irregular",
    "plaquette": "qcd",
    "ranks_cg": "ranks",
    "ranks_wavefront": "ranks",
    "ranks_coalescing": "ranks",
    "ranks_memory": "ranks",
    "ranks_prediction": "ranks",
}
ALL = USUAL | LONG
ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def main(words):
    if words[:1] == ["--rows"]:
        return print_rows(words[1])
    names = list(ALL) if "all" in words else words or list(USUAL)
    if unknown := {name.partition(":")[0] for name in names} - set(ALL):
        sys.exit(f"No benchmark is called {unknown.pop()}. There are: {', '.join(ALL)}, all.")
    print("| Benchmark | Measured | Peer | Target |\n|---|---|---|---|", flush=True)
    if len(names) == 1:  # in this process, where a profiler sees it
        return print_rows(names[0])
    # A process each, so that none inherits another's peak memory or floating-point modes.
    alone = [sys.executable, "-m", "tests.benchmarks", "--rows"]
    failed = [name for name in names if subprocess.run([*alone, name]).returncode]
    return f"Missed or failed: {', '.join(failed)}." if failed else 0


def print_rows(word):
    name, *numbers = word.split(":")
    os.environ.update(ONE_CORE)  # before NumPy is imported
    if name in USUAL and name != "two_workers" and sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # the peers' processes inherit it
    try:
        module = importlib.import_module(f"tests.benchmarks.{ALL[name]}")
    except ModuleNotFoundError as error:
        return f"{name} needs {error.name}, which `make bench ROWS={name}` installs."
    missed = False
    for row in getattr(module, name)(*map(int, numbers)):
        missed |= row.met is False
        print(row, flush=True)
    return int(missed)


sys.exit(main(sys.argv[1:]))
