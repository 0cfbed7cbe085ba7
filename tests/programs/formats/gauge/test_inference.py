import numpy as np
import pytest

from tests.programs.formats.gauge.encoders import bare_ildg, lime
from tests.programs.formats.gauge.fields import all_links, averages, near_unit_links, random_links

DISORDER = 0.33


@pytest.mark.parametrize("lattice", [(4, 4, 4, 4), (2, 2, 2, 32), (4, 4, 4, 8), (8, 8, 8, 2)])
@pytest.mark.parametrize("dtype", [">c8", ">c16"])
def test_the_links_give_away_their_lattice(opened, lattice, dtype):
    links = random_links(lattice, disorder=DISORDER)
    assert 0.4 < averages(links)[0] < 0.7
    assert np.array_equal(all_links(opened(bare_ildg(links, dtype))), links.astype(dtype))


@pytest.mark.parametrize(
    "links",
    [
        random_links((2, 4, 4, 8), disorder=DISORDER),
        random_links((4, 4, 2, 8), disorder=DISORDER),
        near_unit_links((4, 4, 2, 8), 0.05),
        random_links((4, 4, 4, 4)),
    ],
    ids=["short x", "short z", "fixed gauge", "hot"],
)
def test_a_volume_of_four_to_the_fourth_is_not_enough(refusal, links):
    assert "256 sites do not single one out" in refusal(bare_ildg(links))


@pytest.mark.parametrize("dtype", [">c8", ">c16"])
def test_names_su2(refusal, dtype):
    links = np.broadcast_to([[0.6, 0.8j], [0.8j, 0.6]], (6, 6, 6, 6, 4, 2, 2))
    assert "its links are SU(2)" in refusal(bare_ildg(links, dtype))


@pytest.mark.parametrize("data", [b"", bytes(576), np.random.default_rng(0).bytes(576)])
def test_refuses_garbage(refusal, data):
    assert "not SU(3)" in refusal(lime([("ildg-binary-data", data)]))
