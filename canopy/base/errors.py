"""The errors that a program may raise or catch."""

import contextlib
import contextvars
from collections.abc import Iterator

from canopy.base.hardware import CanopyError

__all__ = ["CanopyError", "ConvergenceError", "PredictionError"]


class ConvergenceError(CanopyError):
    """A solver did not converge. On the command line this exits with status 1, not 2."""

    __module__ = "canopy"


class PredictionError(CanopyError):
    """The program needs values that a prediction does not have. A real run may well succeed."""

    __module__ = "canopy"

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        _refusals.get([]).append(self)


_refusals: contextvars.ContextVar[list[PredictionError]] = contextvars.ContextVar("refusals")


@contextlib.contextmanager
def no_swallowed_refusals() -> Iterator[None]:
    """A program that catches a `PredictionError` goes on as no real run would: raise it again."""
    raised: list[PredictionError] = []
    token = _refusals.set(raised)
    try:
        yield
    finally:
        _refusals.reset(token)
    if raised:
        raise raised[0]
