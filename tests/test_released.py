"""What was released holds for ever: its names and options, and the files that it stored.

`released/` has what commit 4b573ab made. Add files there, and change none.
"""

import argparse
import json
import pkgutil
import shutil
import tomllib
from inspect import Parameter, signature
from pathlib import Path

import numpy as np
import pytest

import canopy
from canopy.cli import main
from tests.canopy.test_exports import described, public_names

RELEASED = Path(__file__).with_name("released")

# What the released manual and examples show, beyond the list of public names.
IMPORTS = """
import canopy
import canopy.collectives
import canopy.models
import canopy.study
import programs.gauge_files
from canopy import collectives, models, study
from programs.gauge_files import GaugeFile, open_gauge, write_gauge
from programs.qcd.links import link_trace, plaquette
from programs.sparse import poisson
""".strip().splitlines()
CALLS = [
    "programs.gauge_files.open_gauge(path, job=...)",
    "programs.gauge_files.write_gauge(path, lattice, links, *, format, plaquette, link_trace, "
    "precision=..., job=...)",
    "programs.gauge_files.GaugeFile.links(x, y, z, t)",
    "programs.gauge_files.GaugeFile.check(plaquette, link_trace)",
    "programs.qcd.links.link_trace(job, links)",
    "programs.qcd.links.plaquette(job, links)",
    "programs.sparse.poisson.matrix(size)",
]
USERS_KEYWORDS = {"kwargs", "state", "into"}  # a new keyword beside these would take a user's


def lines_of(name):
    return (RELEASED / name).read_text().splitlines()


def parameters(line):
    return list(signature(eval(f"lambda {line.partition('(')[2][:-1]}: None")).parameters.values())


def still_serves(old, new):
    """Whether every call that the line `old` allowed means the same to the line `new`."""
    if "(" not in old or "(" not in new:
        return ("(" in old) == ("(" in new)
    before, now = parameters(old), parameters(new)
    added = [x for x in now if x.name not in {y.name for y in before}]
    positional = [x for x in before if x.kind < Parameter.KEYWORD_ONLY]
    return (
        now[: len(positional)] == positional
        and all(x in now for x in before)
        and all(x.default is not x.empty for x in added)
        and not (added and before and before[-1].name in USERS_KEYWORDS)
    )


def lost(released, present):
    now = {line.partition("(")[0]: line for line in present}
    found = ((line, now.get(line.partition("(")[0])) for line in released)
    return [old for old, new in found if new is None or not still_serves(old, new)]


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("f(a, *, b=...)", "f(a, c=..., *, d=..., b=...)", True),
        ("f(a)", "g(a)", False),
        ("f(a)", "f", False),
        ("f(a)", "f(a, b)", False),
        ("f(a=...)", "f(b=..., a=...)", False),
        ("f(*, a=...)", "f(*, a)", False),
        ("f(*, a=...)", "f(*, b=...)", False),
        ("f(**kwargs)", "f(*, a=..., **kwargs)", False),
    ],
)
def test_only_an_optional_parameter_may_be_added(old, new, is_kept):
    assert lost([old], [new]) == ([] if is_kept else [old])


def test_every_name_parameter_and_json_key_is_still_there():
    assert lost(lines_of("public_names_4b573ab.txt"), public_names()) == []


@pytest.mark.parametrize("statement", IMPORTS)
def test_an_import_of_the_manual_works(statement):
    exec(statement, {})


def test_the_manuals_calls_into_the_programs_keep_their_parameters():
    names = [line.partition("(")[0] for line in CALLS]
    assert lost(CALLS, [described(name, pkgutil.resolve_name(name)) for name in names]) == []


@pytest.mark.parametrize("line", lines_of("options_4b573ab.txt"), ids=lambda x: x.split(":")[0])
def test_a_command_keeps_its_options(line, monkeypatch, capsys):
    def every_option(parser):  # the help leaves some out, such as --study-plot
        return " ".join(parser._option_string_actions)

    monkeypatch.setattr(argparse.ArgumentParser, "format_help", every_option)
    command, options = line.split(":")
    assert main([*command.split(), "--help"]) == 0
    assert set(options.split()) <= set(capsys.readouterr().out.split())


def test_the_heat_baths_chain_resumes(tmp_path, capsys):
    checkpoint = shutil.copyfile(RELEASED / "heatbath_v1.npz", tmp_path / "chain.npz")
    words = ["--checkpoint", str(checkpoint), "--resume", "--sweeps", "6", "--json"]
    assert main(["run", "heatbath", *words]) == 0
    plaquette = json.loads(capsys.readouterr().out)["result"]["plaquette"]
    assert plaquette == pytest.approx(0.5637180230052732, rel=1e-12)


async def add_random(site, u):
    site.add(u, site.random(2))


async def read_beyond_the_edge(site, u):
    return await site.read(u, (9, 0))


def test_the_fields_open_whole_and_their_random_numbers_go_on():
    job = canopy.Job()
    state = canopy.load_checkpoint(RELEASED / "fields_v1.npz", job)
    u = state["u"]
    assert state.keys() == {"u", "labels", "history", "note"}
    assert (state["history"].tolist(), state["note"]) == ([0, 1, 2, 3], {"β": 5.7})
    with np.load(RELEASED / "fields_v1.npz") as stored:
        for name in "u", "labels":
            np.testing.assert_array_equal(state[name].to_numpy(), stored[name], strict=True)
    assert u.to_numpy().sum() == pytest.approx(29.289404668087514, rel=1e-14)
    job.sweep(add_random, u)
    assert u.to_numpy().sum() == pytest.approx(60.11812346853623, rel=1e-14)
    assert job.sweep(read_beyond_the_edge, u, reduce="max").tolist() == [-1.5, -1.5]


def entries(table, prefix=""):
    for key, entry in table.items():
        if isinstance(entry, dict) and "value" not in entry:
            yield from entries(entry, f"{prefix}{key}.")
        elif prefix:
            value = entry["value"] if isinstance(entry, dict) else entry
            yield prefix + key, tuple(value) if isinstance(value, list) else value


@pytest.mark.parametrize(("name", "nodes"), [("dragonfly", 24), ("qpace", 8192)])
def test_a_machine_file_loads_with_every_value(name, nodes):
    path = RELEASED / f"machine_v1_{name}.toml"
    machine = canopy.Machine.load(path)
    assert machine.max_nodes == nodes
    given = dict(entries(tomllib.loads(path.read_text("utf-8"))))
    assert {x.key: x.value for x in machine.parameters()} == given
