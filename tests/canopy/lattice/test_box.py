"""The helpers on arrays of indices agree with NumPy."""

import numpy as np
import pytest

from canopy.lattice.box import unique


@pytest.mark.parametrize("shape", [(0,), (1,), (500,), (20, 7)])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_unique_is_numpys(shape, dtype):
    numbers = np.random.default_rng(1).integers(-40, 40, shape, dtype)
    np.testing.assert_array_equal(unique(numbers), np.unique(numbers), strict=True)
