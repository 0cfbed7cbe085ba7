"""The settings of coalescing in plain Python, sharing no code with the runtime."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple


class Access(NamedTuple):
    owner: int
    field: str
    target: int
    nbytes: int
    route: object = None  # set if the owner could send a result of 8 bytes in its place
    verb: str = "read"


class Oracle:
    """Adds up the counts of a job's sweeps. `settings` are those of `canopy.Coalescing`."""

    def __init__(self, nodes, threads, **settings):
        self.nodes, self.threads, self.on = nodes, threads, defaultdict(bool, settings)
        self.kept = [set() for _ in range(nodes)]
        self.counts = Counter()

    def written(self, field):
        self.kept = [{x for x in kept if x[0] != field} for kept in self.kept]

    def sweep(self, scripts, written):
        """`scripts` has each node's sites in C order, as steps that are lists of accesses."""
        batches = defaultdict(list)  # sizes, by node, round, direction and owner
        for node, sites in enumerate(scripts):
            for turn, blocks in enumerate(self._rounds(node, sites)):
                self.counts["rounds"] += 1
                for block in blocks:
                    batches[node, turn, block.verb == "read", block.owner].append(block.nbytes)
        for sizes in self._relayed(batches).values():
            self.counts.update(blocks=len(sizes), bytes=sum(sizes), transfers=self._pieces(sizes))
        for field in written:
            self.written(field)

    def _rounds(self, node, sites):
        shares = self.on["distinct"] or self.on["keep"]
        arrived, unstarted, suspended = set(self.kept[node]), list(enumerate(map(iter, sites))), []

        def advance(number, steps):
            for step in steps:
                must_wait = False
                for access in (x for x in step if x.owner != node):
                    self.counts["remote_reads" if access.verb == "read" else "remote_writes"] += 1
                    name = access.field, access.target
                    if access.verb != "read":
                        leaving[(*name, access.verb) if self.on["combine"] else object()] = access
                        continue
                    if self.on["offload"] and access.route is not None:
                        name = ("result", *name) if shares else ("result", number, access.route)
                        access = access._replace(nbytes=8)
                    elif not shares:
                        name = object()
                    if name not in arrived:
                        must_wait, leaving[name] = True, access
                if must_wait:
                    self.counts["suspensions"] += 1
                    return [(number, steps)]
            return []

        while unstarted or suspended:
            leaving = {}
            suspended = [again for site in suspended for again in advance(*site)]
            while unstarted and len(suspended) < self.threads:
                suspended += advance(*unstarted.pop(0))
            arrived |= {name for name, x in leaving.items() if x.verb == "read"}
            yield list(leaving.values())
        if self.on["keep"]:
            self.kept[node] = {x for x in arrived if x[0] != "result"}

    def _relayed(self, batches):
        hops, legs = self.on["hops"] or 1, defaultdict(list)
        for (node, turn, reads, owner), sizes in batches.items():
            here = node
            for hop, stop in enumerate([*self._stops(node, owner, hops), owner]):
                if stop < self.nodes and stop != here:
                    legs[here, turn, reads, hop, stop] += sizes
                    here = stop
        return legs

    def _stops(self, node, owner, hops):
        left, row = self.nodes, 1
        for axes in range(hops, 1, -1):
            root = next(n for n in range(1, left + 1) if n**axes >= left)
            divisors = [n for n in range(root, 2 * root) if n < left and left % n == 0]
            side = min(divisors, default=root)
            left, row = math.ceil(left / side), row * side
            yield node // row * row + owner % row

    def _pieces(self, sizes):
        most, size = self.on["buffer_bytes"], math.ceil(sum(sizes) / len(sizes))
        if not most or sum(sizes) <= most:
            return 1
        return math.ceil(sum(sizes) / (most // size * size or most))
