"""The page, in a real browser."""

import json

import numpy as np
import pytest

import canopy
from canopy import collectives, study

HOSTILE = "</script><b>x</b><!--<script>&amp;'\""
DRAGONFLY = """
version = 1
[node]
flop_rate = 1e9
[transfers]
switching = "packet"
posting = "together"
[dragonfly]
groups = 5
routers_per_group = 4
nodes_per_router = 2
port = {bandwidth = 1e9}
local_link = {bandwidth = 1e9}
global_link = {bandwidth = 1e8}
"""
COLOURS = """canvas => {
  const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  pen.drawImage(canvas, 0, 0);
  const pixels = pen.getImageData(0, 0, canvas.width, canvas.height).data;
  return [...new Set(new Uint32Array(pixels.buffer))];
}"""
USE_EVERY_CONTROL = """() => {
  for (const list of document.querySelectorAll("select")) {
    list.selectedIndex = list.length - 1;
    list.dispatchEvent(new Event("change"));
  }
  for (const button of document.querySelectorAll("button")) button.click();
  for (const slider of document.querySelectorAll("input[type=range]")) {
    for (const value of [1, 2, 3, 4, slider.max]) {
      slider.value = value;
      slider.dispatchEvent(new Event("input"));
    }
  }
}"""


async def both_ways(site, u):
    left, right = await site.gather(u, [(-1,), (1,)])  # <b>a comment</b></script>
    site.write(u, left + right)


async def smooth(site, u):
    site.write(u, (await site.gather(u, site.grid.neighbors)).sum() / 4)


def recorded(task, shape, *, owners=None, **options):
    job = canopy.Job(**options)
    recording = study.record(job)
    job.sweep(task, job.grid(shape, owners=owners).field())
    return recording


def captions(tab):
    return [x.strip() for x in tab.locator("#replay .caption").all_inner_texts()]


def shows(canvas, colour):
    return int.from_bytes(bytes.fromhex(colour + "ff"), "little") in canvas.evaluate(COLOURS)


def test_the_replay_tells_each_step_of_a_round(opened):
    # Of a node's 4 sites, the two at its ends read one value each, from the other node.
    tab = opened(recorded(both_ways, 8, nodes=2))
    canvas = tab.locator("#replay canvas")
    tab.get_by_role("button", name="Step").focus()
    told, has_suspended = [], []
    for _ in range(7):
        told += captions(tab)
        has_suspended.append(shows(canvas, "f0a500"))
        tab.keyboard.press("ArrowRight")
    assert told == [
        "4 sites start. 2 can run to the end.",
        "2 sites need a value from another node, and are suspended.",
        "2 remote reads are pooled by owner, into 1 transfer.",
        "1 transfer goes out, and comes back with 16 bytes.",
        "The replies are in, and 2 sites resume.",
        "2 sites run on. 2 can run to the end.",
        "The node has finished, in 2 rounds.",
    ]
    assert has_suspended == [False, True, True, True, False, False, False]
    tab.keyboard.press("Home")
    assert captions(tab) == told[:1]


def test_a_pool_that_travels_by_way_of_a_stop_is_not_called_a_transfer_to_its_owner(opened):
    async def across(site, u):
        if site.index == 0:
            site.write(u, await site.read(u, (3,)))

    tab = opened(recorded(across, 4, nodes=4, coalescing="hops=2"))
    tab.get_by_role("button", name="Step").focus()
    for _ in range(3):
        tab.keyboard.press("ArrowRight")
    assert "cuts or forwards pools, the node starts 1 transfer" in captions(tab)[0]
    tab.set_viewport_size({"width": 50, "height": 50})  # less than the labels need
    tab.evaluate("dispatchEvent(new Event('resize'))")


def test_it_plays_by_itself_and_pauses(opened):
    tab = opened(recorded(both_ways, 8, nodes=2), motion="no-preference")
    tab.clock.install(time=0)
    tab.clock.pause_at(3600)
    tab.get_by_role("button", name="Play").press("Space")
    assert "suspended" in captions(tab)[0]
    tab.clock.run_for(1200)
    assert "pooled" in captions(tab)[0]
    tab.get_by_role("button", name="Pause").press("Space")
    tab.clock.run_for(5000)
    assert "pooled" in captions(tab)[0]


def test_compare_replays_off_beside_on(opened, stencil):
    found = study.compare(stencil, {"steps": 1}, nodes=4, explain=True)
    tab = opened(found)
    off, on = (x.bounding_box() for x in tab.locator("#replay canvas").all())
    assert off["y"] == on["y"] and off["x"] + off["width"] < on["x"]
    tab.get_by_role("button", name="Step").press("End")
    transfers = [int(x.split()[-1]) for x in tab.locator("#replay .tally").all_inner_texts()]
    assert transfers == [found.off.report.transfers / 4, found.on.report.transfers / 4]
    assert found.on.report.limit.sentence in tab.inner_text("#summary")


def test_the_keyboard_reaches_every_control_and_shows_where_it_is(opened):
    tab = opened(recorded(smooth, (4, 4, 4), nodes=8))
    controls = tab.locator("a, button, select, input, summary")
    controls.evaluate_all("all => all.forEach((x, n) => { x.dataset.number = n; })")
    outlines = {}
    for _ in range(controls.count() + 5):
        tab.keyboard.press("Tab")
        number, outline = tab.evaluate(
            "[document.activeElement.dataset.number,"
            " getComputedStyle(document.activeElement).outlineStyle]"
        )
        outlines[number] = outline
    assert [outlines.get(str(n)) for n in range(controls.count())] == ["solid"] * controls.count()
    tab.get_by_role("link", name="Timeline").press("Enter")
    tab.keyboard.press("+")
    assert "of the sweep's" in tab.inner_text("#timeline .caption")
    assert 0 <= tab.locator("#timeline").bounding_box()["y"] < 60


def test_the_partition_shows_any_owners(opened):
    owners = np.random.default_rng(0).integers(0, 4, (3, 5, 6))
    tab = opened(recorded(smooth, owners.shape, owners=owners, nodes=4))
    tab.get_by_label("Mark node").fill("2")
    tab.get_by_label("Axis 2 at").press("End")
    assert f"Node 2 owns {(owners[:, :, 5] == 2).sum()} of" in tab.inner_text("#partition .caption")
    tab.get_by_label("Down").select_option("axis 2")
    assert f"Node 2 owns {(owners[0] == 2).sum()} of" in tab.inner_text("#partition .caption")


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1,), {"nodes": 1}),
        ((3,), {"nodes": 4, "machine": "ideal", "engine": "actors"}),
        ((2,) * 16, {"nodes": 16, "machine": "qcdoc", "predict": True}),
        ((10**5, 10**5), {"nodes": 64, "machine": "infiniband-hdr", "predict": True}),
        ((16, 16), {"nodes": 32, "machine": "dragonfly.toml", "coalescing": "modern,hops=2"}),
        ((64,), {"nodes": 16, "machine": "qs20", "owners": "cyclic", "multithreading": False}),
    ],
    ids=["one node", "an empty node", "16 axes", "huge", "dragonfly", "cyclic"],
)
def test_every_view_works_for_any_run(opened, tmp_path, monkeypatch, shape, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dragonfly.toml").write_text(DRAGONFLY)
    tab = opened(recorded(smooth, shape, **options))
    assert shows(tab.locator("#partition canvas"), "77aadd")
    assert tab.locator("#machine path").count()
    tab.evaluate(USE_EVERY_CONTROL)
    text = tab.inner_text("body")
    assert "NaN" not in text and "undefined" not in text
    assert tab.evaluate("document.body.scrollWidth <= window.innerWidth")


def test_a_collective_has_a_timeline_and_no_replay(opened):
    job = canopy.Job(machine="qcdoc", nodes=4)
    recording = study.record(job)
    rows, columns = (job.grid((8, 8), nodes=x).field() for x in [(4, 1), (1, 4)])
    collectives.all_to_all(job, rows, columns)
    assert "all_to_all" in opened(recording).inner_text("#timeline select")
    job.sweep(smooth, rows)
    tab = opened(recording)
    tab.locator("#replay").get_by_label("Sweep").press("End")
    assert "nothing to replay" in captions(tab)[0]
    tab.evaluate(USE_EVERY_CONTROL)


def test_a_users_text_stays_text(opened, tmp_path):
    async def task(site, u):
        await both_ways(site, u)

    task.__name__ = HOSTILE
    (tmp_path / "own.toml").write_text(f"name = {json.dumps(HOSTILE)}\n{DRAGONFLY}")
    job = canopy.Job(machine=tmp_path / "own.toml", nodes=2)
    recording = study.record(job)
    with job.phase(HOSTILE):
        job.sweep(task, job.grid(8).field())
    tab = opened(recording)
    for part in "header", "#summary", "#replay select", "#source", "#report":
        assert HOSTILE in tab.locator(part).first.inner_text()
    assert "# <b>a comment</b></script>" in tab.inner_text("#source .costly")
    assert tab.locator("b:not(.tally b)").count() == 0


def test_a_series_shows_its_plots_and_table(opened, stencil):
    tab = opened(study.scale(stencil, nodes=[1, 4]))
    assert tab.locator("img").evaluate("image => image.naturalWidth") > 1000
    assert "emulated time" in tab.inner_text("table")


def test_pages_in_a_notebook_leave_each_other_alone(opened):
    cell = recorded(both_ways, 16, nodes=4)._repr_html_()
    tab = opened(f"<!DOCTYPE html><meta charset=utf-8><p id=own>text</p>{cell}{cell}")
    first, second = tab.frames[1:]
    first.get_by_role("link", name="Replay").press("Enter")
    tab.keyboard.press("ArrowRight")
    assert "suspended" in captions(first)[0] and "start" in captions(second)[0]
    assert tab.evaluate("typeof DATA") == "undefined"
    assert tab.locator("#own").evaluate("x => getComputedStyle(x).fontSize") == "16px"
