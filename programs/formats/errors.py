"""How a format refuses a file, and how that becomes one error that names the file."""

import contextlib
import os
from collections.abc import Iterator

import canopy


class Refusal(Exception):
    """What is wrong with a file, as text that can follow "Cannot read PATH: "."""


@contextlib.contextmanager
def naming(path: str | os.PathLike[str], action: str) -> Iterator[None]:
    """Report a refusal, or the system's error, as a `CanopyError` about `path`."""
    try:
        yield
    except Refusal as refusal:
        raise canopy.CanopyError(f"Cannot {action} {path}: {refusal}") from None
    except OSError as error:
        raise canopy.CanopyError(f"Cannot {action} {path}: {error.strerror or error}.") from error
