import pytest

from canopy import CanopyError, atomic_write, check_writable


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
