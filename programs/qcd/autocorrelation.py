"""The error of a Markov chain's mean, by the Γ method.

See U. Wolff, "Monte Carlo errors with less errors" (2004).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

WINDOW_FACTOR = 2.0  # Wolff's S
FEWEST_SAMPLES = 5


class Estimate(NamedTuple):
    """A chain's mean, with an error that allows for correlation between its samples."""

    mean: float
    error: float | None  # None for a chain too short to tell
    autocorrelation_time: float | None  # integrated; 0.5 for independent samples


def estimate(chain: ArrayLike) -> Estimate:
    samples = np.asarray(chain, float)
    count, mean = len(samples), float(samples.mean())
    if count < FEWEST_SAMPLES:
        return Estimate(mean, None, None)
    spectrum = np.fft.rfft(samples - mean, 2 * count)
    lags = np.arange(count // 2)
    gamma = np.fft.irfft(np.abs(spectrum) ** 2)[lags] / (count - lags)
    if gamma[0] <= 0:
        return Estimate(mean, 0.0, 0.5)
    times = np.maximum(np.cumsum(gamma / gamma[0]) - 0.5, 0.5 + 1e-12)
    # Stop summing where the noise that a longer window adds outweighs the tail that it catches.
    decay = WINDOW_FACTOR / np.log((2 * times[1:] + 1) / (2 * times[1:] - 1))
    enough = np.exp(-lags[1:] / decay) < decay / np.sqrt(lags[1:] * count)
    window = int(enough.argmax()) + 1 if enough.any() else len(lags) - 1
    time = float(times[window] * (1 + (2 * window + 1) / count) / (1 + 1 / count))
    return Estimate(mean, math.sqrt(2 * time * gamma[0] * (1 + 1 / count) / count), time)
