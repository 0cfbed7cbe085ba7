"""The events to come, in order of time and then of pushing.

Most lie on a *wheel* of sorted buckets, and join theirs at its end, so that neither `push` nor
`pop` has a branch that is hard to predict. An event that is far off, or due deep inside a bucket,
lies in a binary heap. There the events of one time form a *chain*, as nodes that do the same work
have many. The earlier of the two fronts goes first, so where an event lies changes no order.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..intrinsics import choose, lowest_bit
from ..jit import bare_jit
from .records import NEVER, NOBODY, Record, Records, record

# Powers of two.
MOST_CHAIN_ENDS = 2**15
MOST_BUCKETS = 2**18
BUCKETS_PER_EVENT = 8

HORIZON = 8  # the wheel spans about this many mean waits
LONGEST_WALK = 6  # along a bucket
EMPTY = math.inf, 2**62, NOBODY  # the root of an empty heap, which comes after any event

# `follower` is the next in an event's bucket or chain.
EVENT = record(f8="time", i8="order follower")
BUCKET = record(f8="last_time", u4="first last")
CHAIN = record(f8="time", i8="order first")
CHAIN_END = record(f8="time", i8="last")
# A time t has the bucket t × `pace`, round the wheel, which takes events up to `reach` from `now`.
# `waits` sums the time to go of the events that were pushed since it was `measured`.
QUEUE = record(
    f8="now pace reach wanted waits", i8="pushed measured in_heap on_wheel", u4="word last_bucket"
)


class Agenda(NamedTuple):
    """A priority queue of events, as arrays that compiled code changes in place."""

    queue: Record  # QUEUE
    events: Records  # of EVENT, by whom they wake; the last is the `last` of each empty bucket
    buckets: Records  # of BUCKET
    in_use: NDArray[np.int64]  # a bit for each bucket
    heap: Records  # of CHAIN, rooted at 1
    ends: Records  # of CHAIN_END: a hash table by time, which forgets on a collision


def empty_agenda(most_events: int) -> Agenda:
    room = max(2 ** (most_events - 1).bit_length(), 64)
    buckets = np.zeros(min(BUCKETS_PER_EVENT * room, MOST_BUCKETS), BUCKET)
    buckets["last"] = most_events
    heap = np.empty(2 + most_events, CHAIN)
    heap[1] = EMPTY
    ends = np.empty(min(room // 2, MOST_CHAIN_ENDS), CHAIN_END)
    ends["time"] = NEVER
    events, in_use = np.empty(most_events + 1, EVENT), np.zeros(len(buckets) // 64, np.int64)
    queue = np.zeros(1, QUEUE)[0]
    queue["last_bucket"] = len(buckets) - 1
    return Agenda(queue, events, buckets, in_use, heap, ends)


@bare_jit
def has_events(agenda: Agenda) -> bool:
    return bool(agenda.queue.on_wheel + agenda.queue.in_heap > 0)


@bare_jit
def push(agenda: Agenda, time: float, woken: int) -> None:
    """`time` is not before that of the last event taken, and `woken` has no other event."""
    queue, event, wait = agenda.queue, agenda.events[woken], time - agenda.queue.now
    queue.pushed += 1
    queue.waits += wait
    event.time, event.order, event.follower = time, queue.pushed, NOBODY
    if wait < queue.reach:
        number = int(time * queue.pace) & int(queue.last_bucket)
        bucket = agenda.buckets[number]
        if bucket.last_time <= time:
            last = bucket.last
            agenda.events[last].follower = woken
            bucket.first = choose(last == len(agenda.events) - 1, woken, bucket.first)
            bucket.last_time, bucket.last = time, woken
            agenda.in_use[number >> 6] |= np.int64(1) << (number & 63)
            queue.on_wheel += 1
            return
        if _insert(agenda.events, bucket, time, woken):
            queue.on_wheel += 1
            return
    _put_in_heap(agenda, time, woken)


@bare_jit
def pop(agenda: Agenda) -> tuple[float, int]:
    """Take the next event, and move the clock to it."""
    queue, top = agenda.queue, agenda.heap[1]
    if queue.on_wheel > 0:
        word = int(queue.word)
        while agenda.in_use[word] == 0:
            word = (word + 1) & (int(queue.last_bucket) >> 6)
        bits = agenda.in_use[word]
        bucket = agenda.buckets[64 * word + lowest_bit(bits)]
        woken = bucket.first
        event = agenda.events[woken]
        if event.time < top.time or _is_before(event.time, event.order, top):
            is_last = event.follower == NOBODY
            bucket.first = event.follower & 0xFFFFFFFF
            bucket.last = choose(is_last, len(agenda.events) - 1, bucket.last)
            agenda.in_use[word] = bits & (bits - is_last)
            queue.now, queue.word = event.time, word
            queue.on_wheel -= 1
            return float(event.time), int(woken)
    return _take_from_heap(agenda)


@bare_jit
def _insert(events: Records, bucket: Record, time: float, woken: int) -> bool:
    """Put an event before the last of its bucket, unless its place is too far in."""
    earlier, later = NOBODY, int(np.int64(bucket.first))
    for _ in range(LONGEST_WALK):
        if events[later].time > time:
            events[woken].follower = later
            if earlier == NOBODY:
                bucket.first = woken
            else:
                events[earlier].follower = woken
            return True
        earlier, later = later, events[later].follower
    return False


@bare_jit
def _put_in_heap(agenda: Agenda, time: float, woken: int) -> None:
    queue, end = agenda.queue, agenda.ends[_hash(time) & (len(agenda.ends) - 1)]
    if end.time == time:
        agenda.events[end.last].follower = woken
    else:
        queue.in_heap += 1
        _rise(agenda.heap, queue.in_heap, time, queue.pushed, woken)
    end.time, end.last = time, woken


@bare_jit
def _take_from_heap(agenda: Agenda) -> tuple[float, int]:
    queue, top = agenda.queue, agenda.heap[1]
    queue.now, woken = top.time, top.first
    follower = agenda.events[woken].follower
    if follower != NOBODY:  # another chain of this time began after this one had ended
        top.first, top.order = follower, agenda.events[follower].order
    else:
        end = agenda.ends[_hash(queue.now) & (len(agenda.ends) - 1)]
        if end.last == woken:
            end.time = NEVER
        _drop_first(agenda.heap, queue)
    _set_pace(agenda)
    if queue.pace > 0:
        queue.word = (int(queue.now * queue.pace) & int(queue.last_bucket)) >> 6
    return float(queue.now), int(woken)


@bare_jit
def _set_pace(agenda: Agenda) -> None:
    """If the waits have changed much, let the wheel run empty, and then start it afresh."""
    queue, size = agenda.queue, len(agenda.buckets)
    if queue.pushed - queue.measured >= size // 4:
        horizon = HORIZON * queue.waits / (queue.pushed - queue.measured)
        queue.measured, queue.waits = queue.pushed, 0.0
        if horizon > 1e-300 and not 1 / 2 < horizon * queue.wanted / size < 2:
            queue.wanted, queue.reach = size / horizon, 0.0
    if queue.on_wheel == 0:
        queue.pace = queue.reach = 0.0
        if queue.wanted > 0 and queue.wanted * queue.now < 2.0**40:  # or buckets would be inexact
            # Short of a whole turn, so that the word of `now` holds no bucket of the next one.
            queue.pace, queue.reach = queue.wanted, (size - 66) / queue.wanted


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
        _rise(heap, gap, heap[last].time, heap[last].order, heap[last].first)
    elif last == 1:
        heap[1].time, heap[1].order, heap[1].first = EMPTY


@bare_jit
def _rise(heap: Records, gap: int, time: float, order: int, woken: int) -> None:
    while gap > 1 and _is_before(time, order, heap[gap >> 1]):
        heap[gap] = heap[gap >> 1]
        gap >>= 1
    event = heap[gap]
    event.time, event.order, event.first = time, order, woken


@bare_jit
def _is_before(time: float, order: int, other: Record) -> bool:
    # No `and` or `or`: these branches would be mispredicted half of the time.
    return bool((time < other.time) | ((time == other.time) & (order < other.order)))
