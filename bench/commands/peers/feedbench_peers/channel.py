"""The worker's end of its socket to `feedbench`."""

import contextlib
import os
import signal
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from feedbench import protos

_BEAT_SECONDS = 0.25


class Channel:
    """Messages go as a 32-bit length and then their bytes. Silence means that the peer hangs."""

    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        self._terminal = os.fdopen(os.dup(2), "w", buffering=1)
        self._lock = threading.Lock()
        self._beaten_at = 0.0
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # A forked worker that held it open would hide this process's death.
        os.register_at_fork(after_in_child=lambda: os.dup2(0, self._socket.fileno()))

    def receive_trial(self) -> Any:
        """From then on, output goes to the task's log, and the end of `feedbench` ends us all."""
        with self._socket.makefile("rb") as stream:
            (size,) = struct.unpack("!I", stream.read(4))
            trial = protos.Trial.FromString(stream.read(size))
        log = os.open(trial.peer.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
        threading.Thread(target=self._end_with_parent, daemon=True).start()
        return trial

    def send(self, **fields: Any) -> None:
        body = protos.Report(**fields).SerializeToString()
        with self._lock:
            self._socket.sendall(struct.pack("!I", len(body)) + body)

    def beat(self, steps_done: int = 0) -> None:
        """Shows progress, unless it just has."""
        if (now := time.monotonic()) - self._beaten_at > _BEAT_SECONDS:
            self._beaten_at = now
            self.send(steps_done=steps_done)

    @contextlib.contextmanager
    def alive_while(self, changing: Callable[[], object]) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            last = None
            while not done.wait(2 * _BEAT_SECONDS):
                if (now := changing()) != last:
                    self.beat()
                last = now

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def say(self, line: str) -> None:
        """To the user."""
        print(line, file=self._terminal)

    def _end_with_parent(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.recv(1)
        os.killpg(0, signal.SIGKILL)
