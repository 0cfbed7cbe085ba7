"""Wherever the agenda keeps them, events come in order of time and then of pushing."""

import heapq
import itertools

import numpy as np
import pytest

from machine.simulator.agenda import empty_agenda, has_events, pop, push

WAITS = {
    "smooth": lambda rng, step: rng.exponential(1e-6),
    "tied": lambda rng, step: float(rng.integers(3)),
    "bunched": lambda rng, step: rng.integers(2) + 1e-9 * rng.integers(20),
    "of every size": lambda rng, step: 10 ** rng.uniform(-12, 3),
    "changing": lambda rng, step: rng.random() * 1e3 ** (step // 1500 % 3),
    "leaping": lambda rng, step: 1e15 if step % 900 == 0 else 1e-9 * rng.integers(50),
    "lost in rounding": lambda rng, step: 1e12 if step < 500 else 1e-3 * rng.random(),
}


@pytest.mark.parametrize("events", [1, 7, 300])
@pytest.mark.parametrize("kind", WAITS)
def test_events_come_as_from_a_plain_heap(kind, events):
    rng, agenda, plain, steps = (
        np.random.default_rng(0),
        empty_agenda(events),
        [],
        itertools.count(),
    )

    def push_on_both(now, woken):
        step = next(steps)
        if step < 6000:
            time = now + WAITS[kind](rng, step)
            heapq.heappush(plain, (time, step, woken))
            push(agenda, time, woken)

    for woken in range(events):
        push_on_both(0.0, woken)
    while plain:
        now, _, woken = heapq.heappop(plain)
        assert has_events(agenda) and pop(agenda) == (now, woken)
        push_on_both(now, woken)
    assert not has_events(agenda)
