"""Batches in order, from a fixed set of servers."""

import queue
from collections.abc import Callable, Sequence
from typing import Any

from feedbench.batch import Memory
from feedbench.server import Server
from feedbench.session import Arrival, Session

# Steps are named this far ahead of their credit, so that a server can read ahead for them.
_REACH = 512


class Stream:
    """The steps from `step` on. Any server's failure is the stream's, and ends it.

    The steps that `lane_of` puts in one lane go to one server.
    """

    def __init__(
        self,
        servers: Sequence[Server],
        opening: Any,
        memory: Memory,
        lane_of: Callable[[int], int],
        step: int,
        prefetch: int,
    ) -> None:
        self.step = self._named = self._credited = step
        self._lane_of = lane_of
        self._prefetch = prefetch
        self._arrivals: queue.SimpleQueue[Arrival | Exception] = queue.SimpleQueue()
        self._early: dict[int, Arrival] = {}
        self._sessions = [Session(it, opening, memory, self._arrivals.put) for it in servers]
        self._ask()

    def take(self) -> Arrival:
        while self.step not in self._early:
            arrival = self._arrivals.get()
            if isinstance(arrival, Exception):
                raise arrival
            self._early[arrival.header.step] = arrival
        self.step += 1
        self._ask()
        return self._early.pop(self.step - 1)

    def close(self) -> None:
        for session in self._sessions:
            session.close()

    def _ask(self) -> None:
        count = len(self._sessions)
        steps: list[list[int]] = [[] for _ in range(count)]
        credit = [0] * count
        end = self.step + self._prefetch
        for step in range(self._named, end + _REACH):
            steps[self._lane_of(step) % count].append(step)
        for step in range(self._credited, end):
            credit[self._lane_of(step) % count] += 1
        self._named, self._credited = end + _REACH, end
        for session, named, granted in zip(self._sessions, steps, credit, strict=True):
            if named or granted:
                session.send(named, granted)
