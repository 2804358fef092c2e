"""What this process and its descendants use."""

import contextlib
import threading
import time
from collections.abc import Callable

import psutil

# Reading a process's memory walks its page tables. This bounds what that takes from a loader.
_SHARE_OF_A_CORE = 0.005


def _total(figure: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    own = psutil.Process()
    for process in [own, *own.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += figure(process)
    return total


def cpu_seconds() -> float:
    """That of the descendants that have ended included."""
    return _total(lambda process: sum(process.cpu_times()[:4]))


def device_bytes() -> int:
    """Read from block devices, past the page cache."""
    return int(_total(lambda process: process.io_counters().read_bytes))


class MemoryWatch:
    """Samples the tree's proportional set size, in which a page that workers share counts once."""

    def __init__(self) -> None:
        self.peak_bytes = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "MemoryWatch":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._sample()

    def _sample(self) -> None:
        held = int(_total(lambda process: process.memory_full_info().pss))
        self.peak_bytes = max(self.peak_bytes, held)

    def _watch(self) -> None:
        pause = 0.25
        while not self._done.wait(pause):
            began = time.thread_time()
            self._sample()
            pause = max((time.thread_time() - began) / _SHARE_OF_A_CORE, 1.0)
