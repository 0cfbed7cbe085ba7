import copy
import pickle

import numpy as np
import pytest

import canopy
from canopy import CanopyError
from canopy.lattice import values
from canopy.lattice.handles import domain_of
from tests.canopy.common import DTYPES, noise, numbered


@pytest.fixture
def grid():
    return canopy.Job(nodes=2).grid((3, 5))


def test_a_new_field_is_real_zeros(grid):
    field = grid.field()
    assert (field.grid, field.shape, field.dtype) == (grid, (), np.float64)
    assert np.array_equal(field.to_numpy(), np.zeros((3, 5)))
    assert grid.field(3, complex).to_numpy().shape == (3, 5, 3)


@pytest.mark.parametrize("dtype", [*DTYPES, "float16", ">f8"])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_arrays_are_copied_in_and_out(grid, dtype, shape):
    array = noise(grid.shape + shape, dtype)
    given = np.asfortranarray(array).copy(order="F")
    field = grid.from_numpy(given)
    given[...] = field.to_numpy()[...] = 0
    assert field.shape == shape
    assert field.dtype == field.to_numpy().dtype == np.dtype(dtype).newbyteorder("=")
    assert np.array_equal(field.to_numpy(), array)


@pytest.mark.parametrize("width", ["16", "32", "64"])
@pytest.mark.parametrize("shape", [(1,), (67,), (2, 1), (9, 14), (4, 4, 4, 8), (3, 2, 1, 5, 2)])
def test_every_site_has_its_own_slot(shape, width, monkeypatch):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", width)
    monkeypatch.setattr(values, "SLAB_NUMBERS", 50)
    grid = canopy.Job().grid(shape)
    field, array = numbered(grid, (2,), complex)
    assert np.array_equal(field.to_numpy(), array)
    slots = domain_of(grid).layout.slots_at(tuple(np.indices(shape))).ravel().tolist()
    assert [domain_of(grid).layout.site_in(slot) for slot in slots] == list(np.ndindex(shape))


@pytest.mark.parametrize(
    "index",
    [1, -1, np.int64(0), (1, 2), np.s_[:, 1], np.s_[..., ::-2], np.s_[None], [2, 0], np.s_[0:0]],
)
def test_a_view_indexes_each_value_like_numpy(grid, index):
    field, array = numbered(grid, (3, 4))
    part = (slice(None),) * 2 + (index if isinstance(index, tuple) else (index,))
    view = field[index]
    assert (view.grid, view.dtype, view.shape) == (grid, field.dtype, array[part].shape[2:])
    assert np.array_equal(view.to_numpy(), array[part])
    view.assign(-array[part])
    array[part] *= -1
    assert np.array_equal(field.to_numpy(), array)


def test_views_of_views_follow_their_field(grid):
    field, array = numbered(grid, (3, 4))
    view = field[1:][1][::2]
    field.assign(lambda x, y: -array[x, y])
    assert np.array_equal(view.to_numpy(), -array[:, :, 2, ::2])
    assert [row.shape for row in field] == [(4,)] * 3


def test_assign_takes_a_scalar_or_a_function(grid):
    field, (x, y) = grid.field(2), np.indices(grid.shape)
    field.assign(7)
    field[1].assign(lambda x, y: 10 * x + y)
    assert np.array_equal(field.to_numpy(), np.stack([0 * x + 7, 10 * x + y], axis=-1))
    field.assign(lambda x, y: (y, 1.5))
    assert np.array_equal(field.to_numpy(), np.stack([y, 0 * x + 1.5], axis=-1))


def test_assigning_to_a_view_with_a_repeated_index_keeps_the_rest(grid):
    field, array = numbered(grid, (2,))
    field[[0, 0]].assign(lambda x, y: 0)
    assert np.array_equal(field.to_numpy(), array * [0, 1])


def test_a_function_that_fails_halfway_changes_nothing(grid, monkeypatch):
    monkeypatch.setattr(values, "SLAB_NUMBERS", 5)
    field, array = numbered(grid)
    with pytest.raises(ZeroDivisionError):
        field.assign(lambda x, y: 1 / (2 - int(x.max())))
    assert np.array_equal(field.to_numpy(), array)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda grid: grid.field((2, 0)), "shape"),
        (lambda grid: grid.field(complex), "shape"),
        (lambda grid: grid.field((1,) * 70), "axes"),
        (lambda grid: grid.field(dtype=str), "bool, integer, real or complex"),
        (lambda grid: grid.field(dtype=object), "bool, integer, real or complex"),
        (lambda grid: grid.field(dtype="reel"), "not a NumPy type"),
        (lambda grid: grid.field(dtype="f8,("), "not a NumPy type"),
        (lambda grid: grid.field(outside=1j), "complex"),
        (lambda grid: grid.field(outside=None), "outside"),
        (lambda grid: grid.field(3, outside=[1, 2]), r"shape \(2,\)"),
        (lambda grid: grid.field(dtype=int, outside=0.5), "does not fit"),
        (lambda grid: grid.field(dtype=int, outside=np.nan), "does not fit"),
        (lambda grid: grid.field(dtype="uint8", outside=-1), "does not fit"),
        (lambda grid: grid.from_numpy(np.ones((5, 3))), "must begin with"),
        (lambda grid: grid.from_numpy([[1], [2, 3]]), "ragged"),
        (lambda grid: grid.from_numpy(grid.field()), "not an array"),
        (lambda grid: grid.field().assign(np.ones(5)), r"shape \(5,\)"),
        (lambda grid: grid.field().assign(1j), "complex"),
        (lambda grid: grid.field().assign(2**70), "64 bits"),
        (lambda grid: grid.field(dtype=int).assign(lambda x, y: x / 2), "real"),
        (lambda grid: grid.field(2)[2], "does not fit"),
        (lambda grid: grid.field(2)[0.5:], "does not fit"),
        (lambda grid: grid.field()[1, 1], "To reach a site"),
        (lambda grid: grid.field(2).__setitem__(0, 1), "no item assignment"),
        (lambda grid: list(grid.field()), "no parts"),
        (lambda grid: copy.copy(grid.field()), "to_numpy"),
        (lambda grid: copy.deepcopy(grid.field()), "to_numpy"),
        (lambda grid: pickle.dumps(grid.field()), "to_numpy"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_slips(grid, slip, message):
    with pytest.raises(CanopyError, match=message):
        slip(grid)


def test_a_bad_vector_width_is_refused(monkeypatch):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", "24")
    with pytest.raises(CanopyError, match="16, 32 or 64"):
        canopy.Job().grid(4)


@pytest.mark.parametrize(("order", "cut"), [("C", 0), ("F", 1)])
def test_the_pieces_make_up_the_field(order, cut):
    array = np.arange(800 * 900).reshape(800, 900)
    pieces = list(canopy.Job().grid(array.shape).from_numpy(array).local_pieces(order))
    assert len(pieces) > 1
    assert all(np.array_equal(array[where], values) for where, values in pieces)
    assert np.array_equal(np.concatenate([values for _, values in pieces], cut), array)
