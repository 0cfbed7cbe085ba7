"""Make kernels take chosen tactics, and see what comes of them."""

from unittest import mock

from canopy.backends.cpu import tactics
from canopy.ir import fission


def under(chosen):
    return mock.patch.object(tactics, "candidates", return_value=[chosen])


def recorded_segments(tmp_path, monkeypatch):
    """A list that gets the segments of each kernel that is split. None comes from the disk."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    found, segments = [], fission.segments
    monkeypatch.setattr(fission, "segments", lambda *x: found.append(segments(*x)) or found[-1])
    return found
