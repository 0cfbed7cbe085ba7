"""A damaged file is refused or gives the right links. No other exception or warning escapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import canopy
from tests.programs.formats.gauge import encoders
from tests.programs.formats.gauge.fields import all_links, averages, random_links

pytestmark = pytest.mark.filterwarnings("error")

LINKS = random_links((2, 2, 2, 4), disorder=0.15)
FILES = {name: encode(LINKS) for name, encode in encoders.ENCODERS.items()} | {
    "two-row nersc": encoders.nersc(LINKS, "<c8", rows=2),
    "bare ildg": encoders.bare_ildg(LINKS),
}


def positions(data):
    """Anywhere, but mostly where headers and checksums lie."""
    last = len(data) - 1
    return st.integers(0, 700) | st.integers(last - 300, last) | st.integers(0, last)


@pytest.mark.parametrize("name", FILES)
@given(data=st.data())
def test_a_cut_file_is_refused(opened, name, data):
    cut = FILES[name][: data.draw(positions(FILES[name]))]
    try:
        file = opened(cut)
    except canopy.CanopyError as error:
        assert "cut short" in str(error) or not cut
    else:
        # Up to the end of its links, this is a legal ILDG file without a checksum.
        assert (name, file.checksum) == ("ildg", None)
        assert np.array_equal(all_links(file), LINKS)


@pytest.mark.parametrize("name", FILES)
@given(
    data=st.data(), noise=st.binary(min_size=1, max_size=8), replaced=st.none() | st.integers(0, 8)
)
def test_a_corrupt_file_gives_no_wrong_links(opened, name, data, noise, replaced):
    clean = opened(FILES[name])
    right = all_links(clean)
    start = data.draw(positions(FILES[name]))
    stop = start + (len(noise) if replaced is None else replaced)
    try:
        file = opened(FILES[name][:start] + noise + FILES[name][stop:])
        links = all_links(file)
        file.check(*averages(links))
    except canopy.CanopyError:
        return
    assert file.lattice == clean.lattice
    # Without a checksum, damage shows only once it takes a link away from SU(3).
    assert abs(links - right).max() <= (0 if clean.checksum else 1e-3)


@pytest.mark.parametrize("name", ["nersc", "two-row nersc", "ildg", "scidac", "milc"])
@given(position=st.integers(1000, 6000), bit=st.integers(0, 7))
def test_the_checksum_catches_any_flipped_bit(refusal, name, position, bit):
    flipped = bytearray(FILES[name])
    flipped[position] ^= 1 << bit
    assert "checksum fails" in refusal(flipped)
