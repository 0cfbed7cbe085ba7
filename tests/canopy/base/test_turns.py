import threading
import time

from canopy.base import turns


def test_the_only_thread_so_far_gives_way_to_one_that_waits(monkeypatch):
    shared, naps, sleep = turns.Turns(), [], time.sleep
    monkeypatch.setattr(time, "sleep", naps.append)
    with shared.take():
        shared.take()
        assert shared.is_alone() and not naps
        (other := threading.Thread(target=shared.take)).start()
        while not shared._waiting:
            sleep(0.001)
        shared.take()
        shared.take()
        assert len(naps) == 2
    other.join()
    assert not shared.is_alone()
