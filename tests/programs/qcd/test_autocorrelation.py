import numpy as np
import pyerrors
import pytest
from scipy import signal

from programs.qcd.autocorrelation import estimate


def chain(memory, length):
    return signal.lfilter([1], [1, -memory], np.random.default_rng(3).standard_normal(length))


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_the_error_is_the_exact_one_of_an_autoregressive_chain(memory):
    result = estimate(chain(memory, 100_000))
    assert result.error == pytest.approx(1 / (1 - memory) / np.sqrt(100_000), rel=0.05)
    assert result.autocorrelation_time == pytest.approx((1 + memory) / (1 - memory) / 2, rel=0.1)


@pytest.mark.parametrize(("memory", "length"), [(0.2, 30), (0.7, 200), (0.95, 5000)])
def test_the_error_is_that_of_pyerrors(memory, length):
    oracle = pyerrors.Obs([chain(memory, length)], ["chain"])
    oracle.gamma_method(S=2.0)
    assert estimate(chain(memory, length)).error == pytest.approx(oracle.dvalue, rel=1e-6)


def test_a_short_chain_gets_no_error_and_a_constant_one_gets_zero():
    assert estimate([1.0, 2.0]) == (1.5, None, None)
    assert estimate([2.0] * 10).error == 0
