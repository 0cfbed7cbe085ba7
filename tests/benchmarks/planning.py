"""The wait before the work: planning a sweep and inspecting its accesses.

A new job plans afresh, but finds the code that an earlier job compiled. So each timing has a job of
its own, and ends with the report, which the emulated machine must work out.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import canopy
from programs import fft as fft_program
from programs import jacobi
from programs.qcd import links, wilson
from tests.benchmarks.measuring import (
    Row,
    at_most,
    best_of,
    check_same,
    in_turns,
    milliseconds,
    not_given,
    seconds,
    settled,
    speed_ratio,
    timer,
)


def _job(nodes):
    return canopy.Job(machine="infiniband-hdr", engine="compiled", workers=1, nodes=nodes)


def _with_report(job, action, *args):
    action(*args)
    job.report()


def first_sweep(side=2048, extent=16):
    def a_jacobi_step(job):
        grid = job.grid((side, side), "open")
        return jacobi.update, *map(grid.from_numpy, np.ones((2, side, side)))

    def a_hop(job):
        u = links.cold(job, (extent,) * 4, "double")
        return wilson.hop, u, *map(u.grid.from_numpy, np.ones((2, *u.grid.shape, 4, 3), complex))

    for nodes in (1, 16):
        yield _first_sweep(f"Jacobi, {side}²", a_jacobi_step, nodes)
    yield _first_sweep(f"the hopping term, {extent}⁴", a_hop, 16)


def _first_sweep(name, arguments, nodes):
    def on_a_new_job():
        job = _job(nodes)
        return seconds(_with_report, job, job.sweep, *arguments(job))

    old = _job(nodes)
    repeated = best_of(5, settled(timer(old.sweep, *arguments(old))))
    first, later = in_turns(on_a_new_job, repeated, rounds=4)
    what = f"The first sweep of {name}, {_on(nodes)}, less compiling, time ÷ a later one's"
    measured = f"{first / later:.1f} ({milliseconds(first)})"
    return Row(what, measured, f"later {milliseconds(later)}", *at_most(first / later, 10))


def _on(nodes):
    return f"on {nodes} node{'s' * (nodes > 1)}"


def fft(side=4096, nodes=1):
    data = np.random.default_rng(0).standard_normal((side, side, 2)).view(complex)[..., 0]
    expected = np.fft.fft2(data)

    def on_a_new_job():
        job = _job(nodes)
        f = job.grid(data.shape).from_numpy(data)
        elapsed = seconds(_with_report, job, fft_program.transform, job, f)
        check_same(f.to_numpy(), expected, 1e-12, "The transform")
        return elapsed

    ours, theirs = in_turns(on_a_new_job, timer(np.fft.fft2, data), rounds=4)  # the first compiles
    what = f"FFT, {side}², {_on(nodes)}, planning included, time ÷ `numpy.fft`'s"
    measured = f"{ours / theirs:.1f} ({milliseconds(ours)})"
    yield Row(what, measured, f"NumPy {milliseconds(theirs)}", *at_most(ours / theirs, 10))


async def correlation(site, u, offset):
    return await site.read(u) * await site.read(u, offset)


def offsets(*counts):
    """A loop over many offsets, beside one over 128."""
    counts = 128, *(counts or (129, 500))
    data = np.random.default_rng(0).random((64, 64))
    few, *many = in_turns(*(settled(_a_sweep_among(count, data)) for count in counts))
    for count, best in zip(counts[1:], many, strict=True):
        what = f"A sweep in a loop over {count} offsets, 64², time ÷ one among 128"
        measured = f"{best / few:.2f} ({1e6 * best:.0f} µs)"
        yield Row(what, measured, f"{1e6 * few:.0f} µs", *at_most(best / few, 1.5))


def _a_sweep_among(count, data):
    job, steps = _job(4), [divmod(n, 32) for n in range(1, count + 1)]
    u = job.grid(data.shape).from_numpy(data)

    def loop():
        return [job.sweep(correlation, u, step) for step in steps]

    expected = [np.vdot(data, np.roll(data, np.negative(step), (0, 1))) for step in steps]
    check_same(np.array(loop()), np.array(expected), 1e-13, "The correlation")
    return lambda: seconds(loop) / count


def transfers(requests=1 << 21):
    """Beside the older checkout of Canopy that `BEFORE` names, on its file of ACPMAPS."""
    here, before, answers = Path(canopy.__file__).parents[1], os.environ.get("BEFORE"), []
    checkouts = [Path(before).resolve(), here] if before else [here]
    words = str(requests), checkouts[0] / "machine/presets/acpmaps.toml"

    def run_in(checkout):
        def timed():
            line = [sys.executable, "-P", Path(__file__).with_name("uncoalesced.py"), *words]
            output = subprocess.check_output(line, env=os.environ | {"PYTHONPATH": str(checkout)})
            elapsed, package, *answer = json.loads(output)
            if not Path(package).is_relative_to(checkout):
                raise RuntimeError(f"BEFORE must name a checkout of Canopy, not {checkout}.")
            answers.append(answer)
            return elapsed

        return timed

    *theirs, ours = in_turns(*map(run_in, checkouts), rounds=3)
    if any(answer != answers[0] for answer in answers):
        raise AssertionError(f"Transfers, emulated seconds and checksums differ: {answers}")
    count = answers[0][0]

    def rate(time):
        return f"{count / time / 1e6:.2f} million/s"

    what = f"{count:,} uncoalesced transfers on 512 nodes, inspection included, rate ÷ before"
    if before:
        yield speed_ratio(what, ours, "before", *theirs, 3, rate)
    else:
        yield not_given(what, "BEFORE", rate(ours), 3)
