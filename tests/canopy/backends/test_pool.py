import ctypes
import threading
import time
import types

import pytest

from canopy.backends.cpu import pool

KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


def share(action, chunks, workers):
    callback = KERNEL(lambda frame, first, end: action(range(first, end)))
    code = types.SimpleNamespace(address=ctypes.cast(callback, ctypes.c_void_p).value)
    pool.share(code, 0, chunks, workers)


@pytest.mark.parametrize("workers", [2, 3, 7])
@pytest.mark.parametrize("chunks", [range(0), range(5, 6), range(3, 1003)])
def test_each_chunk_runs_once_whether_the_workers_sleep_or_not(chunks, workers):
    for pause in (0, 0, 0.01, 0):
        time.sleep(pause)
        done = []
        share(done.extend, chunks, workers)
        assert sorted(done) == list(chunks)


def test_the_workers_run_at_the_same_time():
    everyone, arrived = threading.Barrier(3), []
    share(lambda chunks: arrived.append(everyone.wait(timeout=30)), range(3), 3)
    assert sorted(arrived) == [0, 1, 2]
