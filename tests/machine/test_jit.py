"""Whatever state the cache of compiled functions is in, they give their values."""

import errno
import math
import runpy
import sys
import types
from collections import defaultdict

import numba
import numpy as np
import pytest
from numba.core import caching

from machine.jit import Allowance, plain_if_short

SOURCE = """
from machine.jit import jit

@jit
def double(x):
    return x + x
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives the function as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setitem(sys.modules, "doubling", types.ModuleType("doubling"))
    (tmp_path / "doubling.py").write_text(SOURCE)
    source = str(tmp_path / "doubling.py")
    return lambda: runpy.run_path(source, run_name="doubling")["double"]


def is_loaded_from_cache(double):
    assert double(2) == 4
    return sum(double.compiled.stats.cache_hits.values()) == 1


def test_the_second_process_compiles_nothing(fresh):
    assert [is_loaded_from_cache(fresh()) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_cut_cache_file_is_replaced(fresh, tmp_path, pattern, length):
    fresh()(2)
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:length])
    assert [is_loaded_from_cache(fresh()) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_damage_anywhere_in_a_cache_file_is_a_miss(fresh, tmp_path, pattern):
    double = fresh()
    double(2)
    files = double.compiled._cache._cache_file
    (key,), (path,) = files._index(), tmp_path.rglob(pattern)
    whole = path.read_bytes()
    assert files.load(key) is not None
    for place in [*range(0, len(whole), 29), len(whole) - 1]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert files.load(key) is None
    assert [is_loaded_from_cache(fresh()) for _ in range(2)] == [False, True]


def test_code_for_other_types_is_not_run(fresh, tmp_path):
    """Two processes on a cold cache both take the first file's name for what they compiled."""
    double = fresh()
    double(2), double(0.25)
    for_ints, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_ints.read_bytes())
    assert fresh()(0.25) == 0.5


def test_a_change_to_a_callee_in_another_file_is_seen(fresh, tmp_path):
    for body, expected in ("x + x", 5), ("x + x + x", 7):
        (tmp_path / "doubling.py").write_text(SOURCE.replace("x + x", body))
        caller = tmp_path / "caller.py"
        if not caller.exists():
            caller.write_text(SOURCE.replace("double", "odd").replace("x + x", "double(x) + 1"))
        assert runpy.run_path(str(caller), {"double": fresh()}, "doubling")["odd"](2) == expected


def test_a_full_disk_does_no_harm(fresh, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", fail)
    assert fresh()(2) == 4


@pytest.mark.parametrize("raised", [KeyboardInterrupt, TimeoutError])
def test_what_a_signal_raises_as_numba_returns_an_array_stays_itself(fresh, raised):
    def interrupt(frame, event, _):
        if event == "call" and frame.f_code.co_name == "_numba_unpickle":
            raise raised

    double, values = fresh(), np.ones(2)
    double(values)
    with pytest.raises(raised):
        sys.setprofile(interrupt)
        try:
            double(values)
        finally:
            sys.setprofile(None)
    assert double(values).tolist() == [2, 2]


@pytest.mark.parametrize(("costs", "plain"), [([30, 30, 30, 30, 1], 3), ([1000, 1], 0)])
def test_only_short_calls_are_plain_and_only_for_a_while(fresh, monkeypatch, costs, plain):
    monkeypatch.setattr(Allowance, "microseconds", 100)
    monkeypatch.setattr(Allowance, "spent", defaultdict(float, other=math.inf))
    for number, cost in enumerate(costs):
        double = plain_if_short(lambda x: x)(fresh())
        assert double(cost) == 2 * cost
        assert bool(double.compiled.signatures) == (number >= plain)


def test_plain_python_is_as_silent_as_compiled_code(fresh, monkeypatch):
    monkeypatch.setattr(Allowance, "microseconds", 100)
    monkeypatch.setattr(Allowance, "spent", defaultdict(float, other=math.inf))
    double = plain_if_short(lambda x: 1)(fresh())
    with np.errstate(all="raise"):
        assert double(np.int64(2**62)) == -(2**63) and not double.compiled.signatures
