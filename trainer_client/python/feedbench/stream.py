"""Batches in order, from a fixed set of servers."""

import queue
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from feedbench.batch import Memory
from feedbench.server import Server
from feedbench.session import Arrival, Session

# At least so many steps are dealt ahead of their credit, so that a server can read ahead for them.
_REACH = 512
_MOST_STEPS_IN_REQUEST = 8192
_MOST_OUTSTANDING_STEPS = 32_768


class _Share:
    """One server's steps. Each is dealt, then assigned, then credited, and then taken."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.unassigned: deque[int] = deque()
        self.assigned = self.credit_due = self.credited = self.taken = 0
        self.batches_ahead = 0
        """As the server last asked."""

    def wants_steps(self) -> bool:
        wanted = min(self.credit_due + self.batches_ahead, self.taken + _MOST_OUTSTANDING_STEPS)
        return self.assigned + len(self.unassigned) < wanted

    def send(self) -> None:
        while True:
            room = self.taken + _MOST_OUTSTANDING_STEPS - self.assigned
            count = min(len(self.unassigned), room, _MOST_STEPS_IN_REQUEST)
            self.assigned += count
            credit = min(self.credit_due, self.assigned) - self.credited
            self.credited += credit
            if not count and not credit:
                return
            self.session.send([self.unassigned.popleft() for _ in range(count)], credit)


class Stream:
    """The steps from `step` on. Any server's failure is the stream's, and ends it.

    The steps that `lane_of` puts in one lane go to one server. `prefetch` may grow.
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
        self.step = self._dealt = self._credited = step
        self.prefetch = prefetch
        self._lane_of = lane_of
        self._arrivals: queue.SimpleQueue[Arrival | Exception] = queue.SimpleQueue()
        self._early: dict[int, Arrival] = {}
        self._shares = [_Share(Session(it, opening, memory, self._arrivals.put)) for it in servers]
        self._ask()

    def take(self) -> Arrival:
        while self.step not in self._early:
            arrival = self._arrivals.get()
            if isinstance(arrival, Exception):
                raise arrival
            self._early[arrival.header.step] = arrival
        arrival, share = self._early.pop(self.step), self._share_of(self.step)
        share.taken += 1
        share.batches_ahead = arrival.header.traffic.batches_ahead
        share.session.add_connections()
        self.step += 1
        self._ask()
        return arrival

    def close(self) -> None:
        for share in self._shares:
            share.session.close()

    def _share_of(self, step: int) -> _Share:
        return self._shares[self._lane_of(step) % len(self._shares)]

    def _ask(self) -> None:
        while self._credited < self.step + self.prefetch:
            self._share_of(self._credited).credit_due += 1
            self._credited += 1
        while self._dealt < self._credited + _REACH:
            self._deal()
        for share in self._shares:
            # It asks only in a batch, so it has a lane, and more steps will fall to it.
            while share.wants_steps():
                self._deal()
        for share in self._shares:
            share.send()

    def _deal(self) -> None:
        self._share_of(self._dealt).unassigned.append(self._dealt)
        self._dealt += 1
