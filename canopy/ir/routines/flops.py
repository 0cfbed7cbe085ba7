"""What each routine costs: the textbook's count, whatever the values and the code."""

from collections import Counter

from canopy.ir.graph import Graph
from canopy.ir.operations import Operation, Pick, Routine
from canopy.ir.routines.signatures import Signature


def flops(op: Routine) -> int:
    """For all of its result. Complex arithmetic is four times the real."""
    signature = Signature.of(op)
    if op.what == "product":
        return signature.option
    return round(_real_flops(signature) * signature.operands[0].parts ** 2)


def used_flops(graph: Graph, live: list[int]) -> dict[Operation, int]:
    """For each routine among these. A product's unused numbers are free, as if written out."""
    ops = [graph.ops[ref] for ref in live]
    routines = {ref: op for ref, op in zip(live, ops, strict=True) if type(op) is Routine}
    picks = [op.args for op in ops if type(op) is Pick]
    picked = Counter(array for array, _ in picks)
    used_whole = {x for op in ops if type(op) is not Pick for x in op.args}
    used_whole |= {array for array, position in picks if graph.value(position) is None}
    return {
        op: flops(op) * picked[ref] // op.size
        if op.what == "product" and ref not in used_whole
        else flops(op)
        for ref, op in routines.items()
    }


def _real_flops(signature: Signature) -> float:
    m, n = signature.operands[0][:2]
    k, width = min(m, n), signature.option
    reflectors = 2 * k**2 * (max(m, n) - k / 3)
    q = 4 * m * width * k - 2 * (m + width) * k**2 + 4 * k**3 / 3 if width else 0
    return {
        "det": 2 * n**3 / 3,
        "solve": 2 * n**3 / 3 + 2 * n**2 * signature.operands[-1].columns,
        "inv": 2 * n**3,
        "cholesky": n**3 / 3,
        "qr": reflectors + q,
        "eigvalsh": 4 * n**3 / 3,
        "eigh": 9 * n**3,
        "svdvals": 2 * reflectors,
        "svd": 4 * m**2 * n + 8 * m * n**2 + 9 * n**3,
        "expm": 44 * n**3 / 3,  # Padé's approximant of degree 13: six products and a solve
    }[signature.what]
