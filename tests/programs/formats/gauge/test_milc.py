import numpy as np
import pytest

from tests.programs.formats.gauge.encoders import milc
from tests.programs.formats.gauge.fields import all_links


def test_both_byte_orders_have_one_checksum(opened, links):
    checksum = opened(milc(links, "<")).checksum
    file = opened(milc(links, ">"))
    assert checksum is not None
    assert file.checksum == checksum
    assert np.array_equal(all_links(file), links.astype(np.complex64))


def test_zero_checksums_stand_for_none(opened, links):
    assert opened(milc(links, sums=(0, 0))).checksum is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sums": (0, 1)}, "checksum fails"),
        ({"site_order": 1}, "checkpoint"),
        ({"lattice": (-2, -4, 2, 6)}, "impossible lattice -2x-4x2x6"),
        ({"lattice": (2**31 - 1,) * 4}, "cut short, or its header is wrong"),
        ({"lattice": (2, 4, 2, 3)}, "extra bytes"),
    ],
)
def test_refuses_a_wrong_header(refusal, links, changes, cause):
    assert cause in refusal(milc(links, **changes))
