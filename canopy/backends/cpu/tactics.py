"""The ways in which one kernel may use memory. None changes a bit of its results."""

from typing import NamedTuple


class Tactics(NamedTuple):
    """How a kernel prefetches, and how it stores."""

    level: int = 1  # the cache that a prefetch fills, or 0 for no prefetch
    bytes_ahead: int = 2048
    streams: bool = False  # whether a field that it only writes goes past the caches
    is_fed: bool = False  # whether it also prefetches what a wavefront lists


NEAR_BYTES = 1 << 19  # so much stays in a core's own cache
FAR_BYTES = 1 << 23  # more than this mostly comes from main memory
_THICK_BYTES = 1 << 10  # the hardware follows vectors that have fewer by itself


def candidates(nbytes: int, may_stream: bool) -> list[Tactics]:
    """Those worth timing for a sweep through so many bytes. The likeliest comes first."""
    if nbytes <= NEAR_BYTES:
        return [Tactics(0)]
    if nbytes <= FAR_BYTES:
        return [Tactics(0), Tactics(2, 1024), Tactics(1, 1024)]
    plain = [Tactics(2, 4096), Tactics(2, 8192), Tactics(1, 2048)]
    return [x._replace(streams=True) for x in plain if may_stream] + plain


def tactics_together(nbytes: int, vector_bytes: int, sweeps: int) -> list[Tactics]:
    """The same for a wavefront, whose largest kernel goes through `vector_bytes` at a time."""
    if sweeps == 1:
        return candidates(nbytes, may_stream=False)
    plain = [Tactics(2, 4096), Tactics(0)]
    if nbytes <= FAR_BYTES or vector_bytes < _THICK_BYTES:
        return plain[::-1]
    return [Tactics(2, 2048, is_fed=True), plain[0]]
