from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Stats:
    """What a RemoteLoader has delivered. A stall lasts from asking for a batch to having it."""

    batches: int = 0
    samples: int = 0
    skipped: int = 0
    payload_bytes: int = 0
    first_batch_seconds: float = 0.0
    """The first stall, which the rest leave out."""
    stall_seconds: float = 0.0
    longest_stall_seconds: float = 0.0
    elapsed_seconds: float = 0.0
    """From the first batch to the latest."""
    server_batches: Counter[str] = field(default_factory=Counter)
    server_losses: Counter[str] = field(default_factory=Counter)
    prefetch: int = 0
    connections: dict[str, int] = field(default_factory=dict)
    """To each server. Both are as given, or as they have grown."""
    digest: str | None = None
    """With `digest=True`: this rank's part of a result's `audit.digest`, which sums the ranks'."""

    _began: float = field(default=0.0, repr=False)
    _stalls: deque[float] = field(default_factory=lambda: deque(maxlen=10_000), repr=False)

    @property
    def stalled(self) -> float:
        """The share of the time that was spent in stalls."""
        return self.stall_seconds / self.elapsed_seconds if self.elapsed_seconds else 0.0

    def stall_percentile(self, percent: float) -> float:
        """In seconds, over the latest 10,000 batches."""
        return float(np.percentile([*self._stalls], percent)) if self._stalls else 0.0

    def add_stall(self, asked: float, usable: float) -> None:
        stall = usable - asked
        self.batches += 1
        if self.batches == 1:
            self.first_batch_seconds, self._began = stall, usable
            return
        self._stalls.append(stall)
        self.stall_seconds += stall
        self.longest_stall_seconds = max(self.longest_stall_seconds, stall)
        self.elapsed_seconds = usable - self._began

    def __str__(self) -> str:
        return (
            f"{self.samples:,} samples in {self.batches:,} batch{'es' * (self.batches != 1)}, "
            f"stalled {self.stalled:.0%} of the time, "
            f"p99 {1e3 * self.stall_percentile(99):.1f} ms, longest "
            f"{1e3 * self.longest_stall_seconds:.1f} ms, {self.server_losses.total()} sessions lost"
        )
