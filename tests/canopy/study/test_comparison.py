import itertools

import pytest

import canopy
from canopy import study


def test_coalescing_cuts_the_transfers(stencil):
    found = study.compare(stencil, {"lattice": "8x8", "steps": 1}, nodes=(2, 2))
    off, on = found.off.report, found.on.report
    assert (off.remote_reads, off.transfers, on.remote_reads, on.transfers) == (64, 64, 64, 8)
    assert found.speedup == off.emulated_seconds / on.emulated_seconds
    printed = " ".join(str(found).split())
    assert f"off. {off.limit.sentence} Multithreading on. {on.limit.sentence}" in printed
    assert "<table>" in found._repr_html_() and "data:image/png" in found._repr_html_()


def test_a_policy_is_named_with_what_it_saves(stencil):
    found = study.compare(stencil, {"lattice": "2x8"}, nodes=(2, 1), coalescing="distinct")
    rows = [line.split() for line in str(found).splitlines()]
    assert "distinct" in rows[2] and ["bytes", "512", "256"] in rows
    assert found.to_dict()["notes"] == []


def test_one_node_gets_a_hint(stencil):
    assert "On one node nothing is remote" in str(study.compare(stencil))


def test_state_kept_between_runs_is_pointed_out(stencil):
    calls = itertools.count(1)
    longer = study.compare(lambda job: stencil(job, steps=next(calls)), nodes=2)
    other = study.compare(lambda job: {"same": 1, "call": next(calls)}, nodes=2)
    assert "different numbers of sweeps" in str(longer)
    assert "differ from run to run: call." in str(other)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"step": 1}}, "Did you mean steps"),
        ({"options": {"steps": "1.5"}}, "expected a whole number"),
        ({"options": 16}, "options is a dict"),
        ({"steps": 1}, "options={"),
    ],
)
def test_a_slip_is_named(stencil, arguments, message):
    with pytest.raises(canopy.CanopyError, match=message):
        study.compare(stencil, **arguments)
