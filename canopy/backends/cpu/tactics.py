"""The ways in which one kernel may use memory. None changes a bit of its results."""

from typing import NamedTuple


class Tactics(NamedTuple):
    """How a kernel prefetches, and how it stores."""

    level: int = 1  # the cache that a prefetch fills, or 0 for no prefetch
    bytes_ahead: int = 2048
    streams: bool = False  # whether a field that it only writes goes past the caches


NEAR_BYTES = 1 << 19  # so much stays in a core's own cache
FAR_BYTES = 1 << 23  # more than this mostly comes from main memory


def candidates(nbytes: int, may_stream: bool) -> list[Tactics]:
    """Those worth timing for a sweep through so many bytes. The likeliest comes first."""
    if nbytes <= NEAR_BYTES:
        return [Tactics(0)]
    near, far = [Tactics(1, 1024), Tactics(0)], [Tactics(2, 2048), Tactics(2, 4096)]
    if nbytes <= FAR_BYTES:
        return [*near, far[0]]
    plain = [*far, Tactics(1, 2048)]
    return [x._replace(streams=True) for x in plain if may_stream] + plain
