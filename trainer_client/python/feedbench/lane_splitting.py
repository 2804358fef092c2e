"""Whether servers share lanes of shards, by the rule of trainer_client/source/lane_splitting.cc."""

import math
from dataclasses import dataclass

_SHORTEST_ROUND = 0.15
_EVEN_ENOUGH = 0.92
# The first has the start in it, and the second the reading of the windows that have moved.
_ROUNDS_TO_JUDGE_WHOLE, _ROUNDS_TO_JUDGE_SPLIT = 2, 3
_GAIN_OF_SPLITTING = 1.07


@dataclass
class _Round:
    began: float
    prefetch: int
    batches: int = 0
    held: int = 0


class LaneSplitting:
    """For lanes that cannot be dealt out evenly. `lanes` are those of the whole job.

    Each server that shares a lane reads all of its blocks. So that is tried only while the servers
    hold the trainer up and the store does not, and it is given up unless the rate rises.
    """

    def __init__(self, lanes: int, servers: int) -> None:
        self._lanes, self._servers = lanes, servers
        uneven = lanes > 0 and lanes / servers / math.ceil(lanes / servers) < _EVEN_ENOUGH
        self.undecided = self._watching = uneven
        self._splitting = False
        self._first_split = math.inf
        self._whole_rate = 0.0
        self._rounds = 0
        self._round: _Round | None = None

    def choose(self, step: int, lane: int, turn: int) -> int | None:
        """The server that makes a lane's `turn`th batch, unless the lane is to stay with one."""
        if not self._splitting:
            return None
        self._first_split = min(self._first_split, step)
        # The lanes lie end to end, and each server has an equal stretch, so few are shared.
        return (lane * self._servers + turn % self._servers) // self._lanes

    def observe(self, step: int, at: float, prefetch: int, held: bool, sizing: bool) -> None:
        """Notes a batch's arrival.

        Args:
            held: The trainer was waiting, and the batch had queued in its server after it was read.
            sizing: The server's reading was still growing, which would pass for a gain.
        """
        if not self._watching or (self._splitting and step < self._first_split):
            return
        current = self._round
        if not current or (not self._splitting and (sizing or prefetch > current.prefetch + 1)):
            self._round = _Round(at, prefetch)
            return
        current.batches += 1
        current.held += held
        seconds = at - current.began
        if current.batches >= max(4 * self._servers, prefetch) and seconds >= _SHORTEST_ROUND:
            self._round = _Round(at, prefetch)
            self._judge(current, current.batches / seconds)

    def _judge(self, ended: _Round, rate: float) -> None:
        self._rounds += 1
        if self._rounds < (_ROUNDS_TO_JUDGE_SPLIT if self._splitting else _ROUNDS_TO_JUDGE_WHOLE):
            return
        self.undecided = False
        if self._splitting:
            self._splitting = rate >= _GAIN_OF_SPLITTING * self._whole_rate
            self._watching = False
        elif 3 * ended.held >= ended.batches:
            self._splitting = self.undecided = True
            self._whole_rate, self._rounds, self._round = rate, 0, None
