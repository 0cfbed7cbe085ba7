import contextlib
import io
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imsave
from PIL import Image

from canopy import CanopyError, atomic_write, check_writable
from tests.canopy.common import files_limited_to


def test_a_file_appears_only_when_it_is_whole(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with atomic_write(path) as file:
        file.write(b"new")
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_file_and_no_other(tmp_path, error):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(error), atomic_write(path) as file:
        file.write(b"new")
        raise error
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_and_the_permissions_are_kept(tmp_path):
    path, link = tmp_path / "out", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink() and path.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o600


def test_checking_leaves_nothing_behind_even_for_the_longest_name(tmp_path):
    check_writable(tmp_path / ("格" * 85))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [".", "missing/out", "x" * 300])
def test_a_path_that_cannot_be_written(tmp_path, name):
    with pytest.raises(CanopyError, match="Cannot write"):
        check_writable(tmp_path / name)
    with pytest.raises(CanopyError, match="Cannot write"), atomic_write(tmp_path / name):
        pass


PIXELS = np.random.default_rng(1).integers(0, 256, (40, 50), np.uint8)


def as_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a"), PIXELS.tobytes())


def as_text(file):
    with io.TextIOWrapper(file) as text:  # which closes the file
        text.write(PIXELS.tobytes().hex())


def heedless(file):
    with contextlib.suppress(OSError):
        file.write(PIXELS.tobytes() * 100)


WRITERS = {
    "write": lambda file: file.write(PIXELS),
    "raw": lambda file: file.raw.write(PIXELS),
    "descriptor": lambda file: os.write(file.fileno(), PIXELS),
    "pillow": lambda file: Image.fromarray(PIXELS).save(file, "PPM"),
    "pillow by name": lambda file: Image.fromarray(PIXELS).save(file.name, "PPM"),
    "tofile": PIXELS.tofile,
    "numpy.save": lambda file: np.save(file, PIXELS),
    "imsave": lambda file: imsave(file, PIXELS, format="png"),
    "child": lambda file: subprocess.run(["head", "-c2000", "/dev/zero"], stdout=file),
    "zip": as_zip,
    "text": as_text,
    "heedless": heedless,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_that_is_one_byte_short_keeps_the_old_file(tmp_path, writer):
    path, plain = tmp_path / "out", tmp_path / "plain"
    with plain.open("wb") as file:
        WRITERS[writer](file)
    whole = plain.read_bytes()
    path.write_bytes(b"old")
    refused = pytest.raises(CanopyError, match="Cannot write")
    with refused, files_limited_to(len(whole) - 1), atomic_write(path) as file:
        WRITERS[writer](file)
    assert path.read_bytes() == b"old" and set(tmp_path.iterdir()) == {path, plain}
    with files_limited_to(len(whole) + 1), atomic_write(path) as file:
        WRITERS[writer](file)
    assert path.read_bytes() == whole


def test_a_file_may_be_as_large_as_the_limit(tmp_path):
    with files_limited_to(5), atomic_write(tmp_path / "out") as file:
        file.write(b"whole")
    assert (tmp_path / "out").read_bytes() == b"whole"


def test_a_full_disk_is_noticed_behind_a_writer_that_has_the_descriptor(tmp_path, monkeypatch):
    def on_a_full_disk(dir):
        return Path("/dev/full").open("wb")

    monkeypatch.setattr(tempfile, "TemporaryFile", on_a_full_disk)
    with pytest.raises(CanopyError, match="No space"), atomic_write(tmp_path / "out") as file:
        os.write(file.fileno(), b"the first part")
    assert not list(tmp_path.iterdir())
