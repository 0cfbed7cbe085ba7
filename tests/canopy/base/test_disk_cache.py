import os

import numpy as np
import pytest

import canopy
from canopy.backends.llvm import native
from canopy.base import disk_cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "canopy"


def test_a_later_process_runs_the_stored_code(folder, monkeypatch):
    async def wave(site, u):
        site.write(u, np.tan(await site.read(u, (1,))))

    def run():
        native.compile_ir.cache_clear()
        job = canopy.Job(engine="compiled")
        u = job.grid(20).from_numpy(np.arange(20.0))
        job.sweep(wave, u)
        np.testing.assert_allclose(u.to_numpy(), np.tan(np.roll(np.arange(20.0), -1)))

    run()
    monkeypatch.setattr(native, "_optimized", None)
    monkeypatch.setattr("canopy.backends.cpu.loops.Loops", None)
    run()


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: b"", lambda x: x[:-1] + b"?"])
def test_a_damaged_file_is_made_again(folder, damage):
    disk_cache.cached("source", lambda: b"old")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert disk_cache.cached("source", lambda: b"new") == b"new"
    assert disk_cache.cached("source", lambda: b"newer") == b"new"
    assert disk_cache.cached("other", lambda: b"other") == b"other"


def test_a_changed_bit_anywhere_is_a_miss(folder):
    disk_cache.cached("source", lambda: b"old")
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert disk_cache.cached("source", lambda: b"new") == b"new"


def test_a_file_that_cannot_be_stored_leaves_no_draft(folder):
    disk_cache.cached("source", lambda: b"old")
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    assert disk_cache.cached("source", lambda: b"new") == b"new"
    assert list(folder.iterdir()) == [path]


def test_a_folder_that_others_may_write_to_is_not_used(folder):
    disk_cache.cached("source", lambda: b"planted")
    folder.chmod(0o777)
    assert disk_cache.cached("source", lambda: b"own") == b"own"


def test_a_cache_that_cannot_be_made_does_no_harm(folder):
    folder.write_text("a file in the way")
    assert disk_cache.cached("source", lambda: b"code") == b"code"


def test_the_oldest_files_make_room(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_FILES", 3)
    monkeypatch.setattr(disk_cache, "_CHECK_EVERY", 1)
    disk_cache.cached("first", lambda: b"first")
    os.utime(next(folder.iterdir()), (0, 0))
    for source in "abc":
        disk_cache.cached(source, lambda: b"code")
    assert sorted(path.read_bytes()[-4:] for path in folder.iterdir()) == [b"code"] * 3
