"""What a user is told, and the causes for which compiled code may fail where the task does not."""

from typing import NamedTuple


class Cause(NamedTuple):
    """What a task does, in words that follow "it", and what to do instead."""

    what: str
    remedy: str


CAUGHT = Cause(
    "catches an error that a site's value causes", "Test the value with an `if`, before that step."
)
WIDE_INT = Cause(
    "makes a Python int of more than 62 bits", "Use a float, or np.uint64, which wraps around."
)
NO_INT = Cause(
    "makes an int of a number that is not finite, or is above 2**62",
    "Keep it a float: np.floor, np.rint and np.trunc do.",
)
NEGATIVE_EXPONENT = Cause(
    "needs a power of ints to be an int, but its exponent is negative",
    "Make the base a float, or keep the exponent from being negative.",
)
ODD_POWER = Cause(
    "takes a power of Python's numbers that is not finite, or turns out complex",
    "Use np.power, on a complex base if the result may be complex.",
)
SINGULAR = Cause(
    "meets a matrix that is singular to within rounding", "Add a small multiple of the identity."
)
INDEFINITE = SINGULAR._replace(what="meets a matrix that is not clearly positive definite")
NOT_FINITE = Cause(
    "hands an infinity or a NaN to a function that compiles only for finite numbers",
    "Test with np.isfinite first.",
)
UNSORTED = Cause("searches an array that is not sorted", "Sort it first, with np.sort.")
PAST_THE_BINS = Cause(
    "gives np.bincount a number that is negative, or not below `minlength`",
    "Keep the numbers in range, with np.clip.",
)
NAN_KEY = Cause("looks for a NaN among NaNs, which Python tells apart by `is`", "Use np.isnan.")
