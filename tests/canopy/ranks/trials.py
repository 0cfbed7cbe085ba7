"""What every rank of one launch runs, in the folder where it leaves its findings."""

import contextlib
import dataclasses
import errno
import functools
import io
import os
import pickle
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
from mpi4py import MPI
from numba.core import event

import canopy
from canopy import collectives
from canopy.backends.cpu import tactics, tuning
from canopy.base import files
from canopy.engines.compiled import exchange
from canopy.engines.compiled.checks import Checks
from canopy.engines.compiled.executable import CompiledSweep
from canopy.engines.compiled.spot_check import SpotCheck
from canopy.job import arguments
from canopy.job.job import runner_of
from canopy.ranks import joining, mpi, shared_file, traffic
from machine import jit
from tests.canopy.common import copy, files_limited_to
from tests.canopy.ranks import scenarios
from tests.canopy.ranks.wiretap import wiretap

PAGE = 4096
PIECE = 48
SIZES = [0, *range(24, 36), 2 * PIECE, 500]  # of which one pickles to exactly a piece
ROWS = np.random.default_rng(0).integers(0, 3, (4001, 13), dtype=np.uint8)
RUNS = [
    (scenarios.stencil, "compiled, merged"),
    (scenarios.stencil, "actors"),
    (scenarios.moved_blocks, "actors"),
]


def refusal(action, *args):
    try:
        action(*args)
    except canopy.CanopyError as error:
        return str(error)
    return None


def long_messages(job):
    world = joining.world()
    with mock.patch.object(mpi, "PIECE_BYTES", PIECE), wiretap() as tap:
        found = {(f.__name__, x): scenarios.findings(f, x) for f, x in RUNS}
        texts = [bytes([job.rank + 1]) * size for size in SIZES]
        found["gathered"] = [collectives.gather_objects(job, text) for text in texts]
        found["dealt"] = [world.deal("dealing", [text] * job.ranks) for text in texts]
    return found | {"longest": tap.longest}


def in_windows(job):
    """Each rank sends each other one messages of many sizes, more than are under way at a time."""
    world, peers = joining.world(), [x for x in range(job.ranks) if x != job.rank]

    def side(pairs):
        sizes = [np.arange(40 + 70 * sender + receiver) * 97 % 9000 for sender, receiver in pairs]
        data = [
            np.random.default_rng(len(x)).integers(256, size=x.sum(), dtype=np.uint8) for x in sizes
        ]
        ends = np.split(np.cumsum(np.concatenate(sizes)), np.cumsum(list(map(len, sizes))))
        limits = (
            np.column_stack([end - size, end]) for end, size in zip(ends, sizes, strict=False)
        )
        return list(map(traffic.Messages, peers, limits)), np.concatenate(data)

    outgoing, sending = side([(job.rank, x) for x in peers])
    incoming, expected = side([(x, job.rank) for x in peers])
    arrived = np.zeros_like(expected)
    world.meet("a trial")
    traffic.Traffic(world, traffic.Pattern(outgoing, incoming), sending, arrived).finish()
    astray = traffic.Pattern([traffic.Messages(job.ranks, np.array([[0, 1]]))], [])
    try:
        traffic.Traffic(world, astray, sending, arrived)
    except MPI.Exception as error:
        return np.array_equal(arrived, expected), error.Get_error_class() == MPI.ERR_RANK
    return None


def draws(job):
    found = {"values": [job.random(), job.normal((2, 3))]}
    return found | {"unlike": refusal(job.random, 1 + job.rank)}


@dataclasses.dataclass
class Couplings:
    beta: float


async def take(site, u, value=None, **more):
    site.write(u, 1)


async def collect(site, u, found):
    found.append(site.coords)


async def dawdle(site, u, value):
    time.sleep(0)


def notices(job):
    u, rank = job.grid(10).field(), job.rank
    table, drawn = np.arange(12.0).reshape(3, 4), np.random.default_rng().random()
    long, same = np.zeros(100_000), {"a": 1, "b": 2.0, "c": {"x", "y", "z"}}
    long[54_321] = rank

    def said(*sweeps, **kwargs):
        arguments.watch_of.cache_clear()
        with contextlib.redirect_stderr(io.StringIO()) as err:
            for task, *args in sweeps:
                job.sweep(task, u, *args, **kwargs)
        return err.getvalue()

    alike = [
        float("nan"),
        [1, 1.0, np.float32(1)][rank],
        np.asfortranarray(table) if rank else table,
        dict(reversed(same.items())) if rank else same,
        (object(), None, u, u.grid, lambda: rank, range(10**30)),
        np.ones(3, np.longdouble),
    ]
    found, more = [], []
    return {
        "alike": said(*((take, value) for value in alike), *[(collect, found)] * 3),
        "number": said(*[(take, drawn)] * 3),
        "late": said((take, 1), (take, 2), (take, -1 - (rank == 2))),
        "repeated": said(*[(take, 1.0)] * 4, (take, drawn)),
        "repeated element": said(*[(take, 0 * long)] * 3, (take, long)),
        "repeated keyword": said(*[(take,)] * 3, angle=1.0) + said((take,), angle=drawn),
        "element": said((take, long)),
        "nested": said((take, {"step": [(1, np.array([drawn]))]})),
        "record": said((take, Couplings(drawn))),
        "keyword": said((take,), angle=drawn),
        "partial": said((functools.partial(take, angle=drawn),)),
        "untraced": said((collect, more), (dawdle, more), (dawdle, [drawn])),
    }


def write_rows(job, path):
    places = np.arange(job.rank, len(ROWS), job.ranks)
    canopy.write_npy(path, job, ROWS.shape, ROWS.dtype, [(places, ROWS[places])])


@contextlib.contextmanager
def client(write):
    """`write(file, data)` takes the place of each write to the file that the ranks share."""
    synced = files.synced

    @contextlib.contextmanager
    def replaced(draft):
        with synced(draft) as file:
            yield mock.Mock(wraps=file, write=functools.partial(write, file))

    with mock.patch.object(files, "synced", replaced):
        yield


def as_a_user_writes(job, path):
    with canopy.atomic_write(path, job) as file:
        file.write(b"same header")
        file.seek(PAGE * job.rank + 4090)
        file.write(b"x" * 40)
        file.seek(-30, os.SEEK_CUR)
        file.write(bytes(5))
        if job.rank == 1:
            np.full(10, 7, np.uint8).tofile(file)
            file.write(b"after")
            file.seek(0)
            assert file.read(4) == b"same"
        if job.rank == 2:
            file.truncate(5 * PAGE + 1)


def with_no_seek(job, path):
    with canopy.atomic_write(path, job) as file:
        file.write(b"rank %d" % job.rank)


def ignoring_errors(job, path):
    with canopy.atomic_write(path, job) as file, contextlib.suppress(OSError):
        file.write(b"x" * 5 * PAGE)


def full_disk(file, data):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def shared_files(job):
    pages = set()

    def noted(file, data):
        pages.update(range(file.tell() // PAGE, -(-(file.tell() + len(data)) // PAGE)))
        return file.write(data)

    faults = {
        "lost": (client(lambda file, data: file.write(data[:-1])), write_rows),
        "full": (client(full_disk), write_rows),
        "log too large": (files_limited_to(PAGE), write_rows),
        "file too large": (files_limited_to(ROWS.size - 100), write_rows),
        "ignored": (files_limited_to(PAGE), ignoring_errors),
        "clash": (contextlib.nullcontext(), with_no_seek),
    }
    found = {}
    with mock.patch.object(shared_file, "STRIPE_BYTES", PAGE):
        with client(noted):
            write_rows(job, "out/rows.npy")
        as_a_user_writes(job, "out/user")
        for name, (fault, write) in faults.items():
            with fault if job.rank == 2 else contextlib.nullcontext():
                found[name] = refusal(write, job, "out/old")
    with mock.patch.object(shared_file, "STRIPE_BYTES", 16 * PAGE):
        tracemalloc.start()
        with canopy.atomic_write("out/large", job) as file:
            for block in range(job.rank, 1200, job.ranks):
                file.seek(block * 10_000)
                file.write(b"x" * 10_000)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return found | {"pages": pages, "peak": peak}


def unlike_caches(job):
    """Each rank has a cache of its own. They start empty, and then one loses its, and then none."""
    found = []
    for folder in ("a", "ab"[job.rank == 1], "a"):
        home = {"XDG_CACHE_HOME": str(Path(f"cache-{folder}{job.rank}").absolute())}
        real = SpotCheck.disagreement
        with (
            mock.patch.dict(os.environ, home),
            mock.patch.object(SpotCheck, "disagreement", autospec=True, side_effect=real) as check,
        ):
            grid = (new := canopy.Job(engine="compiled")).grid(12)
            x, y, moved = grid.from_numpy(np.arange(12.0)), grid.field(), []
            for step in (1, 5, -3, 1):
                new.sweep(copy, x, y, (step,))
                moved.append(y.to_numpy())
        found.append((check.call_count, moved))
    return found


async def smear(site, u, counts):
    """It packs, copies a part back from a spare, and scatters."""
    site.write(u[0], await site.read(u[0], (1,)))
    site.add(counts, 1, (2,))


async def add_along(site, u):
    site.add(u, 1, (0, 1))


def loading(job):
    """How often numba loads or compiles code in all, and how often while a sweep is measured."""
    inside = []

    def watched(method):
        def call(*args):
            with event.install_recorder("numba:compiler_lock") as seen:
                result = method(*args)
            inside.extend(seen.buffer)
            return result

        return mock.patch.object(CompiledSweep, method.__name__, call)

    grid = (new := canopy.Job(engine="compiled")).grid(48)
    fields = grid.field(2), grid.field(dtype=np.int32)
    unsent = new.grid((3, 4), nodes=(3, 1)).field()
    with (
        event.install_recorder("numba:compiler_lock") as seen,
        watched(CompiledSweep.run),
        watched(CompiledSweep.commit),
        mock.patch.object(Checks, "ensure"),  # as if the kernel had passed it in an earlier run
    ):
        new.sweep(add_along, unsent)
        jit.end_allowance("canopy")  # as enough further sweeps would
        new.sweep(add_along, unsent)
        new.sweep(smear, *fields)
    return len(seen.buffer), len(inside)


def one_rank_tunes(job):
    """Only rank 0 tries other code. Each wait for it puts the clock forward by an hour."""
    clock, meet, waits = time.perf_counter, mpi.MpiWorld.meet, []

    def slow_meet(world, call, *numbers):
        waits.extend([call] * call.startswith("compiling"))
        return meet(world, call, *numbers)

    with (
        mock.patch.dict(os.environ, {"XDG_CACHE_HOME": str(Path(f"tuned{job.rank}").absolute())}),
        mock.patch.object(tactics, "NEAR_BYTES", 0),
        mock.patch.object(tuning, "PATIENCE", 1e9 * job.rank),
        mock.patch.object(mpi.MpiWorld, "meet", slow_meet),
        # A sweep that does its interior while it waits for the others is no trial.
        mock.patch.object(exchange._UnderWay, "advance", lambda self: True),
        mock.patch.object(time, "perf_counter", lambda: clock() + 3600 * len(waits)),
    ):
        grid = (new := canopy.Job(engine="compiled")).grid(48)
        x, y = grid.field(), grid.field()
        for _ in range(60):
            new.sweep(copy, x, y, (1,))
    return len(waits), new.report().measured_seconds // 3600


async def untraced(site, u):
    site.write(u, len(repr(await site.read(u, (1,)))))


def one_rank_loads(job):
    """A sweep falls back to the actors. The first meeting after they have loaded takes an hour."""
    clock, meet, waits = time.perf_counter, mpi.MpiWorld.meet, []

    def slow_meet(world, call, *numbers):
        waits.extend([call] * (load.called and not waits))
        return meet(world, call, *numbers)

    with (
        mock.patch.object(traffic, "load", wraps=traffic.load) as load,
        mock.patch.object(mpi.MpiWorld, "meet", slow_meet),
        mock.patch.object(time, "perf_counter", lambda: clock() + 3600 * len(waits)),
    ):
        new = canopy.Job(coalescing="hops=2")
        new.sweep(untraced, new.grid(12).field())
    return len(waits), new.report().measured_seconds // 3600


def unlike_fields_in_caches(job):
    """A task whose global is another field on each rank, between sweeps that are alike."""
    tier = {"node.memory.near.capacity": 64, "node.memory.far.capacity": 1 << 20, "node.lru": True}
    grid = (new := canopy.Job(machine=canopy.Machine.load("ideal").with_settings(tier))).grid(12)
    a, b, out = grid.field(), grid.field(), grid.field()
    own = a if job.rank else b

    async def take_own(site, out):
        site.write(out, await site.read(own))

    async def count(site, u):
        site.write(u, await site.read(u) + 1)

    for _ in range(3):
        for field in a, a, b, a:
            new.sweep(count, field)
        new.sweep(take_own, out)
    return out.to_numpy().tolist()


async def share_out(site, u, among):
    new = await site.read(u, (1,)) + 60 // (among + site.index)
    site.write(u, new)
    return new


def repeats(job):
    """Most sweeps take the short cut. At times one rank cannot, or all must plan or fail."""
    found = {}
    for coalescing in None, "modern":
        grid = (new := canopy.Job(engine="compiled", coalescing=coalescing)).grid(12)
        u, other, runner = grid.field(dtype=int), grid.field(dtype=int), runner_of(new)
        sums, long_ways = [], []
        with mock.patch.object(runner, "describe", wraps=runner.describe) as describe:
            for turn in range(1, 9):
                if (turn, job.rank) == (3, 1):
                    runner.engines.repeats.clear()
                if (turn, job.rank) == (5, 2):
                    runner.forget()
                sums.append(new.sweep(share_out, u, turn))
                long_ways += [turn] * describe.call_count
                describe.reset_mock()
        unlike = refusal(new.sweep, share_out, other if job.rank else u, 1)
        try:
            new.sweep(share_out, u, -11)
        except ZeroDivisionError:
            sums.append(new.sweep(share_out, u, 9))
        found[coalescing] = sums, u.to_numpy(), long_ways, unlike
    return found


async def look_up(site, out, table, index):
    site.write(out, await site.read(table, at=await site.read(index)))


async def redirect(site, index, to):
    site.write(index, to, at=0)


def repeated_lookups(job):
    """One address changes, which only the first rank holds."""
    grid = (new := canopy.Job(engine="compiled")).grid(12)
    out, table = grid.field(dtype=int), grid.from_numpy(10 * np.arange(12))
    index, runner = grid.from_numpy(np.arange(12)[::-1]), runner_of(new)
    values, long_ways = [], []
    for turn in range(6):
        if turn == 3:
            new.sweep(redirect, index, 0, over=grid.subset(lambda x: x == 11))
        with mock.patch.object(runner, "describe", wraps=runner.describe) as describe:
            new.sweep(look_up, out, table, index)
        long_ways += [turn] * describe.call_count
        values.append(out.to_numpy())
    return values, long_ways


async def add_up(site, u, failing):
    new = (await site.read(u, (1,))).sum() + await site.read(u)
    site.write(u, new * (1 // int(site.index != failing)))


def backed_up(job):
    """One rank fails when the others have written in place, under `offload` with two kernels."""
    found = []
    for coalescing in None, "offload":
        grid = (new := canopy.Job(engine="compiled", coalescing=coalescing)).grid(12)
        u = grid.from_numpy(np.arange(36).reshape(12, 3))
        for failing in 1, 3, 10, 5:
            with contextlib.suppress(ZeroDivisionError):
                new.sweep(add_up, u, failing, over=grid.even)
        found.append(u.to_numpy())
    return found


if __name__ == "__main__":
    job = canopy.Job(seed=5)
    trials = loading, draws, notices, long_messages, shared_files, unlike_caches, one_rank_tunes
    more = one_rank_loads, unlike_fields_in_caches, repeats, repeated_lookups, backed_up, in_windows
    found = {f.__name__: f(job) for f in (*trials, *more)}
    Path(f"{job.rank}.pickle").write_bytes(pickle.dumps(found))
