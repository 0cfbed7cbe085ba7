"""The reference model, for rounds that look up, copy, overlap and forward."""

import itertools
from collections import Counter, deque

from tests.machine.simulator.reference import Reference


class PolicyReference(Reference):
    """A node waits for conditions, and works off its `backlog` meanwhile."""

    def __init__(self, machine, layout, rounds_by_node, claim_order, overlaps):
        self.overlaps, self.rounds_by_node = overlaps, rounds_by_node
        self.flop_time = 1 / machine.spec.node.flop_rate
        self.under_way = Counter()  # messages that have not ended, by what they are needed for
        self.backlog, self.waiting = Counter(), {}
        self.rules = machine.spec.transfers
        for rank, rounds in enumerate(rounds_by_node):
            for ordinal, each in enumerate(rounds):
                for transfer in each.transfers:
                    if transfer.forwarded:
                        outward = list(self.messages(self.outward(transfer)))
                        self.under_way[transfer.peer, ordinal, "in", transfer.leg] += len(outward)
                    if not transfer.is_write:
                        back = self.reply(rank, transfer) if transfer.forwarded else transfer
                        count = len(list(self.messages(back)))
                        self.under_way[rank, ordinal, "read", transfer.leg] += count
        super().__init__(machine, layout, rounds_by_node, claim_order)

    def messages(self, transfer):
        is_empty = not transfer.payload and not transfer.addresses
        return [transfer] if is_empty else super().messages(transfer)

    def outward(self, transfer):
        is_request = transfer.forwarded and not transfer.is_write
        return transfer._replace(payload=0, blocks=0, is_write=True) if is_request else transfer

    def reply(self, asker, transfer):
        return transfer._replace(peer=asker, addresses=0, is_write=True)

    def node(self, rank, rounds):
        for ordinal, each in enumerate(rounds):
            yield from self.round(rank, ordinal, each)
        self.ends[rank] = self.now

    def round(self, rank, ordinal, each):
        taken = [
            (sender, transfer)
            for sender, rounds in enumerate(self.rounds_by_node)
            for transfer in (rounds[ordinal].transfers if ordinal < len(rounds) else ())
            if transfer.forwarded and transfer.peer == rank
        ]
        to_copy = [x for _, x in taken if x.is_write]
        switching = each.resumed * self.machine.spec.node.thread_switch
        yield from self.work(
            rank, switching + (10 * each.lookups + each.copied / 8) * self.flop_time
        )
        self.backlog[rank] = each.flops * self.flop_time
        if not self.overlaps:
            yield from self.settle(rank)

        def after(before_leg, above_leg):
            """Wait for the arrivals of the earlier legs and for the answers of the later ones."""
            needs = [(rank, ordinal, "in", leg) for leg in range(before_leg)]
            needs += [(rank, ordinal, "read", leg) for leg in range(above_leg + 1, 3)]
            yield from self.wait(rank, needs)
            arrived = sum(x.forwarded for x in to_copy if x.leg < before_leg)
            to_copy[:] = [x for x in to_copy if x.leg >= before_leg]
            yield from self.work(rank, arrived / 8 * self.flop_time)

        for transfer in each.transfers:
            yield from after(transfer.leg, 2)
            if transfer.is_write:
                yield from self.settle(rank)
            need = None if transfer.is_write else (rank, ordinal, "read", transfer.leg)
            need = (transfer.peer, ordinal, "in", transfer.leg) if transfer.forwarded else need
            yield from self.post(rank, self.outward(transfer), need)
        for leg, (asker, transfer) in itertools.product((1, 0), taken):
            if transfer.leg == leg and not transfer.is_write:
                yield from after(2, leg)
                yield from self.work(rank, transfer.forwarded / 8 * self.flop_time)
                yield from self.post(
                    rank, self.reply(asker, transfer), (asker, ordinal, "read", leg)
                )
        relayed = {x.leg for x in each.transfers if x.forwarded and not x.is_write}
        yield from self.wait(rank, [(rank, ordinal, "read", leg) for leg in relayed])
        has_settled = not self.overlaps or any(x.is_write for x in each.transfers)
        if taken or relayed or not has_settled:
            yield from self.settle(rank)
        yield from self.wait(rank, [rank])

    def post(self, rank, transfer, need):
        for message in self.messages(transfer):
            overhead = self.rules.overhead + message.blocks * self.rules.block_overhead
            yield from self.work(rank, overhead)
            self.under_way[rank] += 1
            self.wake(self.carry(rank, message, need), self.now)
            if self.rules.posting == "blocking":
                yield from self.wait(rank, [rank])

    def carry(self, rank, message, need):
        yield from self.send(rank, message, [message], None)
        self.under_way.subtract([rank, need])
        for node, (needs, queue) in list(self.waiting.items()):
            if not any(self.under_way[x] for x in needs):
                self.wake(queue.pop(), self.now)
                del self.waiting[node]

    def settle(self, rank):
        yield from self.work(rank, self.backlog.pop(rank, 0.0))

    def wait(self, rank, needs):
        if any(self.under_way[x] for x in needs):
            began, served = self.now, self.served_by(rank)
            self.waiting[rank] = needs, deque()
            yield self.waiting[rank][1]
            free = self.now - began - (self.served_by(rank) - served)
            self.backlog[rank] = max(0.0, self.backlog[rank] - free)

    def served_by(self, rank):
        """The node's time so far on others' messages."""
        return self.services[rank] - max(0.0, self.handler_free_at[rank] - self.now)
