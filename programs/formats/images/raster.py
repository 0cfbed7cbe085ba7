"""What the formats share."""

import numpy as np
from numpy.typing import NDArray

WHITE = 255

Raster = NDArray[np.float64]


class Refusal(Exception):
    """What is wrong with a file, as text that can follow "Cannot read PATH: "."""
