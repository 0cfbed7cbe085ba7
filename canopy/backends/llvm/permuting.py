"""Permute a vector's lanes in an order that is known only at run time."""

from canopy.backends.llvm import native
from canopy.backends.llvm.builder import Function

_BITS = {"float": 32, "i32": 32, "double": 64, "i64": 64}
# By the vector's bits: the feature, and the instruction that permutes its 32-bit words.
_X86 = {512: ("avx512f", "avx512.permvar.sf.512"), 256: ("avx2", "avx2.permps")}


def permuted(code: Function, element: str, source: str, order: str) -> str:
    """Lane `n` gets the `source`'s lane `order[n]`. The order is a vector of i32."""
    bits = _BITS.get(element, 0)
    feature, instruction = _X86.get(bits * code.lanes, ("", ""))
    if not native.has_feature(feature):
        return _lane_by_lane(code, element, source, order)
    kind, index = "float", "i32"
    if bits == 64:
        order = code.let(f"zext {code.vector('i32')} {order} to {code.vector('i64')}")
        if feature == "avx512f":
            kind, index, instruction = "double", "i64", "avx512.permvar.df.512"
        else:
            order = _as_pairs(code, order)
    count = bits * code.lanes // _BITS[kind]
    words = f"<{count} x {kind}>"
    source = code.let(f"bitcast {code.vector(element)} {source} to {words}")
    arguments = (words, source), (f"<{count} x {index}>", order)
    result = code.call(f"llvm.x86.{instruction}", words, *arguments)
    return code.let(f"bitcast {words} {result} to {code.vector(element)}")


def _as_pairs(code: Function, order: str) -> str:
    """For each n, the two words 2n and 2n + 1."""
    wide = code.vector("i64")
    low, high = (code.let(f"shl {wide} {order}, splat (i64 {bits})") for bits in (1, 33))
    pairs = code.let(f"or {wide} {code.let(f'or {wide} {low}, {high}')}, splat (i64 {1 << 32})")
    return code.let(f"bitcast {wide} {pairs} to <{2 * code.lanes} x i32>")


def _lane_by_lane(code: Function, element: str, source: str, order: str) -> str:
    """LLVM sees one permutation in this, but takes its time."""
    vector, result = code.vector(element), "poison"
    for lane in range(code.lanes):
        index = code.let(f"extractelement {code.vector('i32')} {order}, i32 {lane}")
        number = code.let(f"extractelement {vector} {source}, i32 {index}")
        result = code.let(f"insertelement {vector} {result}, {element} {number}, i32 {lane}")
    return result
