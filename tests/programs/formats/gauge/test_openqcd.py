import numpy as np
import pytest

import canopy
from tests.programs.formats.gauge.encoders import openqcd, openqcd_header, stored
from tests.programs.formats.gauge.fields import all_links, averages, random_links


def test_states_the_plaquette_only(opened, links):
    file = opened(openqcd(links))
    assert file.plaquette == pytest.approx(averages(links)[0])
    assert (file.checksum, file.link_trace) == (None, None)


def test_open_boundaries_are_zero_links_on_the_last_slice_only(opened, refusal, links):
    opened_in_time = links.copy()
    opened_in_time[:, :, :, -1, 3] = 0
    assert np.array_equal(all_links(opened(openqcd(opened_in_time))), opened_in_time)
    assert "not SU(3)" in refusal(openqcd(np.roll(opened_in_time, 1, axis=3)))


def test_the_plaquette_exposes_another_layout(opened):
    links = random_links((4, 4, 4, 4), disorder=0.2)
    file = opened(openqcd_header(links.shape[:4], averages(links)[0]) + stored(links, "<c16"))
    with pytest.raises(canopy.CanopyError, match="another layout"):
        file.check(*averages(all_links(file)))


@pytest.mark.parametrize(
    ("lattice", "plaquette", "cause"),
    [
        ((4, 4, 2, 3), 0.5, "odd extent"),
        ((2, 4, 2, 6), np.nan, "no plaquette"),
        ((2, 4, 2, 6), 2.0, "no plaquette"),
        ((4096,) * 4, 0.5, "cut short, or its header is wrong"),
    ],
)
def test_refuses_a_wrong_header(refusal, links, lattice, plaquette, cause):
    assert cause in refusal(openqcd_header(lattice, plaquette) + stored(links, "<c16"))
