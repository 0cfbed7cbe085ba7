"""Turn a schedule's transfers into the messages that a machine sends, and what each waits for.

A read that a stop passes on becomes two one-way messages, a request and a reply. A round then has
*phases*: its legs, its replies from the last leg's to the first's, and its end. The first step of
a phase is a *gate*, which counts the arrivals that it needs. A message signals only a later phase
of the same ordinal, so no nodes wait for each other in a circle.
"""

from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from ..schedule import ADDRESS_BYTES, MOST_LEGS, Schedule
from ..topology.network import Indices
from .memory import Processors, copying_time
from .records import NOBODY, TIE, Records

READ, WRITE, REQUEST, REPLY, MARK = range(5)  # a mark sends nothing: it begins or ends a round

_FIRST_LEG = 1  # the phase; 0 is for the work of a stop, which waits for no arrival
_END = _FIRST_LEG + 2 * MOST_LEGS - 1
_PHASES = _END + 1


class Messages(NamedTuple):
    """All that a sweep sends. Only one that overlaps or forwards has `ties`, and marks."""

    schedule: Schedule  # each transfer is one message, or a mark with NOBODY for its peer
    address_bytes: Indices  # or empty, if each message has all of its `addresses`
    ties: Records  # of TIE
    roles: NDArray[Any]  # READ to MARK
    completes: NDArray[np.bool_]  # whether it is the last with a transfer's data


def messages_of(schedule: Schedule, processors: Processors, max_payload: int | None) -> Messages:
    uncut, ties, roles = np.empty(0, np.int64), np.empty(0, TIE), schedule.is_write
    if schedule.overlaps or (schedule.forwarded is not None and schedule.forwarded.any()):
        schedule, ties, roles = _in_phases(schedule, processors)
    messages = Messages(schedule, uncut, ties, roles, (roles != REQUEST) & (roles != MARK))
    messages = messages if max_payload is None else _cut(messages, max_payload)
    if len(ties):
        signals = messages.ties["signals"]
        messages.ties["awaited"] = np.bincount(signals[signals != NOBODY], minlength=len(signals))
    return messages


def _in_phases(
    schedule: Schedule, processors: Processors
) -> tuple[Schedule, Records, NDArray[Any]]:
    count, rounds = len(schedule.peer), np.arange(len(schedule.flops))
    if count and not 0 <= schedule.peer.min() <= schedule.peer.max() < schedule.nodes:
        raise ValueError("a transfer's peer must be another node of the schedule")
    home = np.repeat(rounds, np.diff(schedule.first_transfer))
    leg = np.zeros(count, np.int32) if schedule.leg is None else schedule.leg
    forwarded = np.zeros(count, np.int64) if schedule.forwarded is None else schedule.forwarded
    relayed = np.flatnonzero(forwarded)
    sender, stop = _stops(schedule, relayed, home[relayed])
    is_asking = ~schedule.is_write[relayed]
    asking, answering = relayed[is_asking], stop[is_asking]
    is_stop, has_end = np.zeros(len(rounds), np.bool_), np.ones(len(rounds), np.bool_)
    is_stop[stop] = True
    has_end[home[schedule.is_write] if schedule.overlaps else home] = False  # no work is left
    has_end[stop] = has_end[home[asking]] = True

    # The transfers, then the replies, then the marks; `row` is where each comes to lie.
    keys = np.concatenate(
        [
            home * _PHASES + _FIRST_LEG + leg,
            answering * _PHASES + _END - 1 - leg[asking],
            rounds[is_stop] * _PHASES,
            rounds[has_end] * _PHASES + _END,
        ]
    )
    order = np.argsort(keys, kind="stable")
    row, first = np.empty_like(order), np.bincount(keys + 1, minlength=len(rounds) * _PHASES + 1)
    row[order], first = np.arange(len(order)), np.cumsum(first)  # the first row of each phase
    own, replies = row[:count], row[count : count + len(asking)]
    requests = own[asking]

    def column(values: NDArray[Any], in_replies: Any, in_marks: int = 0) -> NDArray[Any]:
        whole = np.full(len(order), in_marks, values.dtype)
        whole[own], whole[replies] = values, in_replies
        return whole

    roles = column(schedule.is_write.astype(np.int8), REPLY, MARK)
    blocks = column(schedule.blocks, schedule.blocks[asking])
    payload = column(schedule.payload, schedule.payload[asking])
    roles[requests], blocks[requests], payload[requests] = REQUEST, 0, 0

    ties = np.zeros(len(order), TIE)
    ties["settles"] = roles == WRITE if schedule.overlaps else True
    ties["settles"][first[_END::_PHASES][has_end]] = True
    signals = np.full(len(order), NOBODY)
    if len(relayed):
        answers = np.full(len(rounds), MOST_LEGS)  # the first leg whose requests a round answers
        np.minimum.at(answers, answering, leg[asking].astype(np.int64))
        reads = np.flatnonzero(~schedule.is_write & (leg > answers[home]) & (forwarded == 0))
        for rows, needs in (own[reads], reads), (replies, asking):
            signals[rows] = first[home[needs] * _PHASES + _END - leg[needs]]
        gates = first[stop * _PHASES + _FIRST_LEG + leg[relayed] + 1]
        signals[own[relayed]] = gates
        gates[is_asking] = replies  # a read's data is copied on its way back
        copied = np.bincount(gates, forwarded[relayed], len(order))
        ties["copying"] = copying_time(processors, copied)
    ties["signals"] = signals
    phased = attrs.evolve(
        schedule,
        first_transfer=first[::_PHASES].copy(),
        peer=column(schedule.peer, sender[is_asking], NOBODY),
        blocks=blocks,
        payload=payload,
        is_write=roles != READ,
        addresses=column(schedule.addresses, 0),
    )
    return phased, ties, roles


def _stops(schedule: Schedule, relayed: Indices, home: Indices) -> tuple[Indices, Indices]:
    """The nodes that send these transfers in the rounds `home`, and the rounds that take them."""
    sender = np.searchsorted(schedule.first_round, home, side="right") - 1
    peer = schedule.peer[relayed]
    stop = schedule.first_round[peer] + home - schedule.first_round[sender]
    if (stop >= schedule.first_round[peer + 1]).any():
        raise ValueError("a stop of the schedule lacks the round in which it has to forward")
    if len(relayed) and (schedule.leg is None or schedule.leg[relayed].max() >= MOST_LEGS - 1):
        raise ValueError("the schedule forwards a transfer that has no later leg")
    return sender, stop


def _cut(messages: Messages, max_payload: int) -> Messages:
    """Split each into full messages and a last one, which carries its count of blocks."""
    schedule, _, ties, roles, completes = messages
    payload, is_write = schedule.payload, schedule.is_write
    most_addresses = ADDRESS_BYTES * int(schedule.addresses.max(initial=0))
    if payload.max(initial=0) + most_addresses <= max_payload:
        return messages
    addresses = ADDRESS_BYTES * schedule.addresses.astype(np.int64)
    size = np.where(is_write, payload + addresses, np.maximum(payload, addresses))
    if size.max() <= max_payload:
        return messages
    pieces = np.maximum(1, -(-size // max_payload))
    first_piece = np.concatenate([[0], np.cumsum(pieces)])
    whole = np.repeat(np.arange(len(pieces)), pieces)
    start = (np.arange(len(whole)) - first_piece[whole]) * max_payload
    stop = np.minimum(start + max_payload, size[whole])

    def share(column: Indices) -> Indices:
        ratio = (column / np.maximum(size, 1))[whole]
        return np.asarray(np.rint(stop * ratio) - np.rint(start * ratio), np.int64)

    blocks, data = np.zeros(len(whole), np.int32), share(payload)
    blocks[first_piece[1:] - 1] = schedule.blocks
    asking = np.maximum(share(addresses), addresses[whole] > 0)  # no piece comes unasked
    cut = attrs.evolve(
        schedule,
        first_transfer=first_piece[schedule.first_transfer],
        peer=schedule.peer[whole],
        blocks=blocks,
        payload=data,
        is_write=is_write[whole],
    )
    if len(ties):
        ties = ties[whole]
        ties["copying"] *= start == 0
        ties["signals"] = np.where(ties["signals"] == NOBODY, NOBODY, first_piece[ties["signals"]])
    address_bytes = np.where(cut.is_write, stop - start - data, asking)
    completes = completes[whole] & (stop == size[whole])
    return Messages(cut, address_bytes, ties, roles[whole], completes)
