"""Ctrl-C is not lost where Python drops exceptions."""

import gc
import signal
import sys
import weakref

import pytest

from canopy.base import interrupts
from canopy.task.diagnostics import no_dropped_coroutines


class Thing:
    pass


@pytest.fixture
def dropped(monkeypatch):
    """What Python would have printed and ignored."""
    found = []
    monkeypatch.setattr(sys, "unraisablehook", lambda x: found.append(x.exc_type))
    interrupts.watch()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield found
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_ctrl_c_in_a_finalizer_arrives_after_the_other_finalizers(dropped, monkeypatch, in_a_cycle):
    monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", 60)
    things, finished = [Thing() for _ in range(9)], []

    def finish(_):
        finished.append(len(finished))
        if len(finished) == 3:
            signal.raise_signal(signal.SIGINT)

    references = [weakref.ref(thing, finish) for thing in things]
    things.append(things if in_a_cycle else None)
    with pytest.raises(KeyboardInterrupt):
        del things
        gc.collect(1)
        gc.collect()
    assert len(finished) == len(references) and not dropped


def test_any_other_error_of_a_finalizer_is_shown_as_before(dropped):
    thing = Thing()
    weakref.finalize(thing, int, "x")
    del thing
    assert dropped == [ValueError]


def test_following_the_collector_runs_no_code_that_ctrl_c_could_stop():
    called = []
    with no_dropped_coroutines():
        sys.setprofile(lambda frame, event, _: called.append(frame.f_globals["__name__"]))
        gc.collect(0)
        sys.setprofile(None)
    assert called and not any(name.startswith("canopy") for name in called)
