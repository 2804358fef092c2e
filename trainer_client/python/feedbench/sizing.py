"""How the prefetch and the connections that the user did not give size themselves."""

import contextlib
import math
import os
from collections import Counter
from pathlib import Path

from feedbench.server import Server

# What one socket carries in a round trip.
_TCP_WINDOW_BYTES = 4 << 20
# A server takes no more streams into a session.
_MOST_CONNECTIONS = 64
_MOST_PREFETCH = 16_384
# For the batches that all ranks on a host prefetch.
_MEMORY_SHARE = 0.25
_USUAL_RANKS_PER_HOST = 8
_SHORTEST_INTERVAL = 0.1


class Sizing:
    """Measures the rate over intervals of two round trips. Nothing ever shrinks."""

    def __init__(self, prefetch: int | None, connections: int | None, memory_bytes: float) -> None:
        self.prefetch = prefetch or 4
        self._grows_prefetch = prefetch is None
        self._grows_connections = connections is None
        self._memory_bytes = memory_bytes
        self._largest_batch = 1
        self.restart([], 0)

    def restart(self, servers: list[Server], decoded_per_batch: int) -> None:
        """For a new stream, each of whose batches has so many samples for a server to decode."""
        self._servers = servers
        workers = sum(it.workers for it in servers)
        self._for_decoding = 2 + 2 * workers // decoded_per_batch if decoded_per_batch else 0
        self._begin(None)
        self._grow_prefetch(0)

    def note(self, server: Server, payload_bytes: int, now: float) -> None:
        """Counts a batch that the user has taken."""
        self._largest_batch = max(self._largest_batch, payload_bytes)
        if self._began is None:
            self._begin(now)
            return
        self._batches += 1
        self._bytes[server] += payload_bytes
        seconds = now - self._began
        round_trip = max(it.round_trip or 0.0 for it in self._servers)
        if seconds < max(2 * round_trip, _SHORTEST_INTERVAL):
            return
        if self._grows_connections:
            for each, size in self._bytes.items():
                windows = size / seconds * (each.round_trip or 0.0) / _TCP_WINDOW_BYTES
                each.grow_to(min(math.ceil(2 * windows), _MOST_CONNECTIONS))
        self._grow_prefetch(round(1.5 * self._batches / seconds * round_trip))
        self._begin(now)

    def _begin(self, now: float | None) -> None:
        self._began = now
        self._batches = 0
        self._bytes: Counter[Server] = Counter()

    def _grow_prefetch(self, in_flight: int) -> None:
        if not self._grows_prefetch:
            return
        # At no distance: one for each server to make and one for each socket to carry, or more
        # where those cannot occupy all the decode threads.
        near = max(1 + sum(1 + len(it.channels) for it in self._servers), self._for_decoding)
        room = min(int(self._memory_bytes / self._largest_batch), _MOST_PREFETCH)
        self.prefetch = max(self.prefetch, min(near + in_flight, room))


def prefetch_memory_bytes(world_size: int) -> float:
    """This rank's part."""
    told = os.environ.get("LOCAL_WORLD_SIZE", "")
    ranks = int(told) if told.isdigit() else min(world_size, _USUAL_RANKS_PER_HOST)
    return _MEMORY_SHARE * memory_limit_bytes() / max(ranks, 1)


def memory_limit_bytes(root: Path = Path("/")) -> int:
    """The host's memory, or the least that this process's control groups allow."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            limit = _text(root / "sys/fs/cgroup" / mount / folder / file).strip()
            limits += [int(limit)] if limit.isdigit() else []
    return min(limits)


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text()
    return ""
