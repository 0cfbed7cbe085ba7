"""Make room for the event loop's log, and read a `Timeline` from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .events import TRANSFER, WAITING, Log
from .messages import Messages
from .records import LOGGED, NOBODY, SPAN
from .timing import Rounds, Timeline


def no_log() -> Log:
    return Log(np.empty(0, SPAN), np.zeros(0, LOGGED), np.zeros(0))


def empty_log(messages: Messages, nodes: int) -> Log:
    """A step logs four kinds, and so do a message's end and a gate's opening."""
    rounds, count = len(messages.schedule.flops), len(messages.schedule.peer)
    most = 4 * rounds + 9 * count + 8 * len(messages.ties) + nodes
    return Log(np.empty(most, SPAN), np.zeros(nodes, LOGGED), np.zeros(rounds + count))


def timeline_of(
    log: Log, logged: int, messages: Messages, finished_at: NDArray[np.float64]
) -> Timeline:
    early = np.flatnonzero(finished_at < finished_at.max())
    idle = np.zeros(len(early), SPAN)
    idle["node"], idle["kind"] = early, WAITING
    idle["start"], idle["end"] = finished_at[early], finished_at.max()
    spans = np.concatenate([log.spans[:logged], idle])
    spans = spans[np.lexsort((spans["start"], spans["node"]))]

    schedule = messages.schedule
    steps = np.maximum(1, np.diff(schedule.first_transfer))
    first_step = np.cumsum(steps) - steps
    node = np.repeat(np.arange(schedule.nodes), np.diff(schedule.first_round))
    number = np.arange(len(node)) - schedule.first_round[node]
    start = log.begun[first_step]
    is_last = np.append(number[1:] == 0, True)[: len(node)]
    rounds = Rounds(node, number, start, np.where(is_last, finished_at[node], np.roll(start, -1)))

    sent = np.flatnonzero(spans["kind"] == TRANSFER)
    home = np.searchsorted(first_step, spans["step"][sent], side="right") - 1
    message = schedule.first_transfer[home] + spans["step"][sent] - first_step[home]

    def column(values: NDArray[Any], otherwise: int) -> NDArray[np.int64]:
        whole = np.full(len(spans), otherwise)
        whole[sent] = values
        return whole

    return Timeline(
        **{name: spans[name].copy() for name in ("node", "kind", "start", "end")},
        peer=column(schedule.peer[message], NOBODY),
        bytes=column(schedule.payload[message], 0),
        blocks=column(schedule.blocks[message], 0),
        role=column(messages.roles[message], NOBODY),
        round=column(number[home], NOBODY),
        rounds=rounds,
    )
