import numpy as np
import pytest

import canopy
from canopy.lattice.box import Box
from canopy.lattice.layout import Layout
from tests.canopy.common import shifted


async def look_around(site, u, seen):
    site.write(seen, np.stack([*await site.gather(u, [(1,), (-37,), (600,)]), site.coords[0]]))


@pytest.mark.parametrize("width", ["16", "32", "64"])
@pytest.mark.parametrize("boundary", ["periodic", "open"])
def test_a_line_that_is_cut_into_tiles(width, boundary, monkeypatch):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", width)
    job, x = canopy.Job(engine="compiled"), np.arange(17_002)
    grid = job.grid(len(x), boundary)
    u, seen = grid.from_numpy(x, outside=-1), grid.field(4, int)
    job.sweep(look_around, u, seen, over=grid.odd)
    expected = np.stack([*(shifted(x, (n,), [boundary], -1) for n in (1, -37, 600)), x], axis=1)
    assert np.array_equal(seen.to_numpy(), expected * (x[:, None] % 2))


@pytest.mark.parametrize("width", [16, 32, 64])
@pytest.mark.parametrize("axis", range(4))
def test_the_face_that_a_rank_shares_is_a_stretch_of_each_parity(width, axis):
    box = Box((0,) * 4, (8,) * 4)
    layout = Layout(box, width, [16 if mu == axis else 8 for mu in range(4)])
    slots = layout.slots_at(box.coordinates())
    assert np.array_equal(np.sort(slots, axis=None), np.arange(box.size))
    face = np.sort(slots.take(0, axis), axis=None)
    assert np.array_equal(face, np.r_[:256, box.size // 2 : box.size // 2 + 256])
    assert layout.site_in(int(slots[1, 2, 3, 4])) == (1, 2, 3, 4)


@pytest.mark.parametrize(
    ("rows", "columns", "is_a_stretch"), [(512, 1024, True), (64, 256, True), (64, 1024, False)]
)
def test_only_a_rod_keeps_its_shared_axis_fastest(rows, columns, is_a_stretch):
    box = Box((0, 0), (rows, columns))
    slots = Layout(box, 32, (rows, 2 * columns)).slots_at(box.coordinates())
    assert ((slots[:, 0] % (box.size // 2)).max() < rows // 2) == is_a_stretch
