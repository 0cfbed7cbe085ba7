"""The ways in which one kernel may be compiled. None changes a bit of its results."""

from typing import NamedTuple


class Tactics(NamedTuple):
    """How a kernel prefetches and stores, and whether it is worth a slow compilation."""

    level: int = 1  # the cache that a prefetch fills, or 0 for no prefetch
    bytes_ahead: int = 2048
    streams: bool = False  # whether a field that it only writes goes past the caches
    is_fed: bool = False  # whether it also prefetches what a wavefront lists
    inlines: bool = False  # whether bulky operations are written out, though LLVM takes longer


NEAR_BYTES = 1 << 19  # so much stays in a core's own cache
FAR_BYTES = 1 << 23  # more than this mostly comes from main memory
_THICK_BYTES = 1 << 10  # the hardware follows vectors that have fewer by itself
_JUST_AHEAD = Tactics(1, 512)  # for a core whose second cache is too small to hold a long lead


def candidates(nbytes: int, may_stream: bool, may_inline: bool = False) -> list[Tactics]:
    """Those worth timing for a sweep through so many bytes. The likeliest comes first."""
    if may_inline:
        quick = candidates(nbytes, may_stream)
        return [quick[0], *(x._replace(inlines=True) for x in quick)]
    if nbytes <= NEAR_BYTES:
        return [Tactics(0)]
    if nbytes <= FAR_BYTES:
        return [Tactics(0), Tactics(2, 1024), _JUST_AHEAD]
    plain = [Tactics(2, 4096), Tactics(2, 8192), Tactics(1, 2048), _JUST_AHEAD]
    return [x._replace(streams=True) for x in plain if may_stream] + plain


def tactics_together(nbytes: int, vector_bytes: int, sweeps: int) -> list[Tactics]:
    """The same for a wavefront, whose largest kernel goes through `vector_bytes` at a time."""
    if sweeps == 1:
        return candidates(nbytes, may_stream=False)
    if nbytes <= FAR_BYTES or vector_bytes < _THICK_BYTES:
        return [Tactics(0), Tactics(2, 4096)]
    fed, streaming = Tactics(2, 2048, is_fed=True), _JUST_AHEAD._replace(streams=True)
    return [fed, Tactics(2, 4096), _JUST_AHEAD, streaming]
