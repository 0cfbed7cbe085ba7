"""What the benchmarks share: clocks, the triad baseline, and the form of a result.

A *timer* is a function that does some work and returns the seconds that it took.
"""

import functools
import os
import resource
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple
from unittest import mock

import numpy as np

TRIAD_LENGTH = 1 << 24
TURNS_SECONDS = 6
SETTLING_SECONDS = float(os.environ.get("SETTLE") or 30)
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Row(NamedTuple):
    what: str
    measured: str
    peer: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self):
        target = self.target + ", missed" * (self.met is False)
        return f"| {self.what} | {self.measured} | {self.peer} | {target} |"


def at_least(value, bound, unit=""):
    """The last two fields of a row."""
    return f"≥ {bound:g}{unit}", bool(value >= bound)


def at_most(value, bound, unit=""):
    return f"≤ {bound:g}{unit}", bool(value <= bound)


def speed_ratio(what, ours, peer, theirs, target, show):
    """The row of our speed ÷ a peer's, from the seconds of each. `show` words a time."""
    ratio = theirs / ours
    measured = f"{ratio:.2f} ({show(ours)})"
    return Row(what, measured, f"{peer} {show(theirs)}", *at_least(ratio, target))


def not_given(what, variable, own, target):
    """The row of a peer that the user did not name. It neither meets its target nor misses it."""
    return Row(what, f"({own})", f"`{variable}` was not given", f"≥ {target:g}")


def milliseconds(time):
    return f"{1e3 * time:.{1 if time > 0.01 else 2}f} ms"


def check_same(found, expected, tolerance, what):
    """Stop the benchmark unless they agree to `tolerance` of the largest value."""
    error = np.abs(found - expected).max() / np.abs(expected).max()
    if np.shape(found) != np.shape(expected) or not error <= tolerance:
        raise AssertionError(f"{what} is off by {error:.3g}, and may be by {tolerance:g}")


def seconds(action, *args):
    began = time.perf_counter()
    action(*args)
    return time.perf_counter() - began


def timer(action, *args, calls=1):
    """A timer for one call, as the mean of `calls` in a row."""

    def in_a_row():
        for _ in range(calls):
            action(*args)

    return lambda: seconds(in_a_row) / calls


def settled(timed):
    """The timer, once Canopy has made the timed choices that it would make in a long run.

    The tuners are spared their wait. A kernel that runs seldom may need more than `SETTLE` seconds.
    """
    from canopy.backends.cpu.tuning import Tuner

    note, busy = Tuner.note, set()

    def at_once(tuner, elapsed):
        tuner._wait = 0
        busy.add(tuner)
        note(tuner, elapsed)

    timed()  # compiling does not count
    end = time.perf_counter() + SETTLING_SECONDS
    with mock.patch.object(Tuner, "note", at_once):
        while time.perf_counter() < end:
            busy.clear()
            timed()
            if not busy:
                return timed
    print(f"Still tuning after {SETTLING_SECONDS:g} s, which SETTLE can raise.", file=sys.stderr)
    return timed


def best_of(repeats, timed):
    return lambda: min(timed() for _ in range(repeats))


def in_turns(*timers, rounds=7, at_least_seconds=TURNS_SECONDS):
    """The best time of each. They take turns, so that all meet the same noise.

    Quick work gets more rounds, since a shared host is seldom quiet for long.
    """
    times, end = [], time.perf_counter() + at_least_seconds
    while len(times) < rounds or time.perf_counter() < end:
        times.append([timed() for timed in timers])
    return np.min(times, axis=0).tolist()


def fastest(timers):
    """Of a peer's forms, the one that takes part."""
    return timers[np.argmin(in_turns(*timers, rounds=2, at_least_seconds=1))]


def beside_triad(*timers, rounds=7):
    """The best time of each, and then the best triad in GB/s."""
    *times, triad = in_turns(*timers, best_of(2, _triad()), rounds=rounds)
    return *times, 24 * TRIAD_LENGTH / triad / 1e9


@functools.cache
def _triad():
    import numba

    @numba.njit
    def triad(a, b, c):
        for i in range(a.size):
            a[i] = b[i] + 2.0 * c[i]

    return timer(triad, *(np.ones(TRIAD_LENGTH) for _ in range(3)))


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT


def with_no_cache(module, *words):
    """The numbers that a module prints, in a process that finds no trace or kernel on disk."""
    with tempfile.TemporaryDirectory() as cache:
        line, environment = [sys.executable, "-m", module, *words], {"XDG_CACHE_HOME": cache}
        return list(map(float, subprocess.check_output(line, env=os.environ | environment).split()))


def command(*words, **environment):
    """Run the command line in a process of its own: its seconds and its peak bytes."""
    line, began = [sys.executable, "-m", "canopy", *words], time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, env=os.environ | environment) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"canopy {' '.join(words)} failed")
    return time.perf_counter() - began, usage.ru_maxrss * _RSS_UNIT
