"""A picture in memory, as every image format gives it: a float for each pixel."""

import numpy as np
from numpy.typing import NDArray

WHITE = 255

Raster = NDArray[np.float64]
