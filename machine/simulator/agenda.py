"""The events to come, in order of time and then of pushing.

Nodes that do the same work have their events at the same times, so the events that are due at one
time form a *chain*. A chain that is due soon lies on a *wheel* of short, sorted buckets, which
takes no search. Any other lies in a binary heap. The earlier of the two fronts goes first, so
where a chain lies never changes the order of events.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..jit import bare_jit
from .records import Record, Records, record

NEVER = -1.0
NOBODY = -1

# Powers of two, small enough for the host's cache.
MOST_CHAIN_ENDS = 2**15
MOST_BUCKETS = 2**15
BUCKETS_PER_EVENT = 16

HORIZON = 8  # the wheel spans about this many mean waits
LONGEST_WALK = 4  # along a bucket; a chain that lies deeper goes to the heap

# `woken`, a chain's first event, is a rank, or the number of nodes plus a flight's slot.
IN_HEAP = record("time", "", ("order", "i8"), ("woken", "i8"))
ON_WHEEL = record("time", "", ("order", "i8"), ("later", "i8"))
CHAIN_END = record("time", "", ("woken", "i8"))
# A time t has the bucket t × `pace`, round the wheel. `waits` sums the latest chains' time to go.
QUEUE = record(
    "now pace waits", "", *((name, "i8") for name in ("next", "pushed", "in_heap", "on_wheel"))
)


class Agenda(NamedTuple):
    """A priority queue of events, as arrays that compiled code changes in place."""

    queue: Record  # QUEUE; `next` is the rest of the chain that is due `now`
    follower: NDArray[np.int32]  # the next in each event's chain
    ends: Records  # of CHAIN_END: a hash table by time, which forgets on a collision
    heap: Records  # of IN_HEAP, rooted at 1
    chains: Records  # of ON_WHEEL, by first event
    buckets: NDArray[np.int32]  # the earliest chain of each
    in_use: NDArray[np.int64]  # a bit for each bucket, 32 to a word


def empty_agenda(most_events: int) -> Agenda:
    room = 2 ** most_events.bit_length()
    queue = np.zeros(1, QUEUE)[0]
    queue["next"] = NOBODY
    ends = np.empty(min(max(room // 8, 64), MOST_CHAIN_ENDS), CHAIN_END)
    ends["time"] = NEVER
    buckets = min(BUCKETS_PER_EVENT * room, MOST_BUCKETS)
    return Agenda(
        queue,
        np.empty(most_events, np.int32),
        ends,
        np.empty(1 + most_events, IN_HEAP),
        np.empty(most_events, ON_WHEEL),
        np.full(buckets, NOBODY, np.int32),
        np.zeros(buckets // 32, np.int64),
    )


@bare_jit
def has_events(agenda: Agenda) -> bool:
    return bool(agenda.queue.next != NOBODY or agenda.queue.on_wheel + agenda.queue.in_heap > 0)


@bare_jit
def push(agenda: Agenda, time: float, woken: int) -> None:
    """`time` is not before that of the last event taken, and `woken` has no other event."""
    queue, end = agenda.queue, agenda.ends[_hash(time) & (len(agenda.ends) - 1)]
    agenda.follower[woken] = NOBODY
    if end.time == time:
        agenda.follower[end.woken] = woken
    else:
        queue.pushed += 1
        queue.waits += time - queue.now
        if not _put_on_wheel(agenda, time, woken):
            queue.in_heap += 1
            _rise(agenda.heap, queue.in_heap, time, queue.pushed, woken)
        if queue.pushed & (len(agenda.in_use) - 1) == 0:
            _set_pace(agenda)
    end.time, end.woken = time, woken


@bare_jit
def pop(agenda: Agenda) -> tuple[float, int]:
    """Take the next event, and move the clock to it."""
    queue, top = agenda.queue, agenda.heap[1]
    woken = queue.next
    if woken == NOBODY:
        bucket = _first_bucket(agenda) if queue.on_wheel > 0 else NOBODY
        if queue.in_heap > 0 and (
            bucket == NOBODY
            or _is_before(top.time, top.order, agenda.chains[agenda.buckets[bucket]])
        ):
            queue.now, woken = top.time, top.woken
            _drop_first(agenda.heap, queue)
        else:
            woken = _take_from_wheel(agenda, bucket)
            queue.now = agenda.chains[woken].time
    queue.next = agenda.follower[woken]
    end = agenda.ends[_hash(queue.now) & (len(agenda.ends) - 1)]
    if end.woken == woken:
        end.time = NEVER
    return float(queue.now), int(woken)


@bare_jit
def _put_on_wheel(agenda: Agenda, time: float, woken: int) -> bool:
    queue, size = agenda.queue, len(agenda.buckets)
    # Short of a whole turn, so that the word of `now` holds no bucket of the next one.
    if not 0 < time * queue.pace < min(queue.now * queue.pace + (size - 64), 2.0**52):
        return False
    bucket, earlier, steps = int(time * queue.pace) & (size - 1), NOBODY, 0
    later = agenda.buckets[bucket]
    while later != NOBODY and agenda.chains[later].time <= time:
        earlier, later, steps = later, agenda.chains[later].later, steps + 1
        if steps > LONGEST_WALK:
            return False
    chain = agenda.chains[woken]
    chain.time, chain.order, chain.later = time, queue.pushed, later
    if earlier == NOBODY:
        agenda.buckets[bucket] = woken
    else:
        agenda.chains[earlier].later = woken
    agenda.in_use[bucket >> 5] |= 1 << (bucket & 31)
    queue.on_wheel += 1
    return True


@bare_jit
def _first_bucket(agenda: Agenda) -> int:
    last = len(agenda.in_use) - 1
    word = int(agenda.queue.now * agenda.queue.pace) >> 5 & last
    while agenda.in_use[word] == 0:
        word = (word + 1) & last
    bits = agenda.in_use[word]
    lowest = (np.float64(bits & -bits).view(np.int64) >> 52) - 1023  # the exponent
    return int(32 * word + lowest)


@bare_jit
def _take_from_wheel(agenda: Agenda, bucket: int) -> int:
    woken = agenda.buckets[bucket]
    later = agenda.buckets[bucket] = agenda.chains[woken].later
    agenda.in_use[bucket >> 5] ^= (later == NOBODY) << (bucket & 31)
    agenda.queue.on_wheel -= 1
    return int(woken)


@bare_jit
def _set_pace(agenda: Agenda) -> None:
    """If the waits have changed much, move the wheel's chains to the heap and start afresh."""
    queue = agenda.queue
    horizon, queue.waits = HORIZON * queue.waits / len(agenda.in_use), 0.0
    if horizon > 0 and not 1 / 4 < horizon * queue.pace / len(agenda.buckets) < 4:
        while queue.on_wheel > 0:
            woken = _take_from_wheel(agenda, _first_bucket(agenda))
            chain = agenda.chains[woken]
            queue.in_heap += 1
            _rise(agenda.heap, queue.in_heap, chain.time, chain.order, woken)
        queue.pace = len(agenda.buckets) / horizon


@bare_jit
def _hash(time: float) -> int:
    bits = np.float64(time).view(np.int64)
    return int(bits ^ bits >> 15 ^ bits >> 30 ^ bits >> 45)


@bare_jit
def _drop_first(heap: Records, queue: Record) -> None:
    """Move the first chain's gap down to a leaf, and fill that with the last chain."""
    last = queue.in_heap
    queue.in_heap -= 1
    gap = 1
    while 2 * gap < last:
        left, right = heap[2 * gap], heap[2 * gap + 1]
        child = 2 * gap + _is_before(right.time, right.order, left)
        heap[gap] = heap[child]
        gap = child
    if gap < last:
        _rise(heap, gap, heap[last].time, heap[last].order, heap[last].woken)


@bare_jit
def _rise(heap: Records, gap: int, time: float, order: int, woken: int) -> None:
    while gap > 1 and _is_before(time, order, heap[gap >> 1]):
        heap[gap] = heap[gap >> 1]
        gap >>= 1
    event = heap[gap]
    event.time, event.order, event.woken = time, order, woken


@bare_jit
def _is_before(time: float, order: int, other: Record) -> bool:
    # No `and` or `or`: these branches would be mispredicted half of the time.
    return bool((time < other.time) | ((time == other.time) & (order < other.order)))
