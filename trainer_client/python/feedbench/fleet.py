"""Which servers can be used."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from feedbench import protos
from feedbench.errors import LoaderError
from feedbench.server import Server, ServerLostError

_PROBE_SECONDS = 10.0
# A server goes through its whole index to select from it.
_SELECT_SECONDS = 120.0
_FIRST_REST, _LONGEST_REST = 0.05, 5.0


@dataclass
class _Absence:
    cause: LoaderError | None = None
    rests_until: float = 0.0
    probe: Any = None


class Fleet:
    """Asks the servers that are down whether they are back, less often the longer they stay so."""

    def __init__(self, servers: Sequence[Server], timeout: float) -> None:
        self._servers = servers
        self._timeout = timeout
        self._down = {server: _Absence() for server in servers}
        self._rests = dict.fromkeys(servers, 0.0)
        self._stranded_at: float | None = None
        self.pipeline_version = 0
        self.under_way = False
        """Once it is, a server that refuses counts as lost, and the others go on."""

    def up(self) -> list[Server]:
        """Waits until there is one. It fails after `timeout` with none that delivered."""
        self.look()
        while len(self._down) == len(self._servers):
            self._stranded_at = self._stranded_at or time.monotonic()
            causes = [str(it.cause) for it in self._down.values() if it.cause]
            if causes and time.monotonic() - self._stranded_at > self._timeout:
                self._stranded_at = None
                raise LoaderError(f"no server came in {self._timeout:g} s: {'; '.join(causes)}")
            time.sleep(0.01)
            self.look()
        return [server for server in self._servers if server not in self._down]

    def look(self) -> bool:
        """Returns at once whether one has come back."""
        back = [server for server, it in list(self._down.items()) if self._answers(server, it)]
        for server in back:
            del self._down[server]
        return bool(back)

    def lose(self, loss: ServerLostError) -> None:
        rest = min(max(2 * self._rests[loss.server], _FIRST_REST), _LONGEST_REST)
        self._rests[loss.server] = rest
        self._down[loss.server] = _Absence(loss, time.monotonic() + rest)

    def note_delivery(self, server: Server) -> None:
        self._rests[server] = 0.0
        self._stranded_at = None

    def select(self, request: Any) -> Any:
        """Returns the DatasetSummary of the first server that answers."""
        while True:
            server = self.up()[0]
            answer = server.call("Select", request, protos.DatasetSummary, _SELECT_SECONDS)
            if error := answer.exception():
                self._fail(server, error)
                continue
            self.note_delivery(server)
            return answer.result()

    def close(self) -> None:
        for server in self._servers:
            server.close()

    def _answers(self, server: Server, absence: _Absence) -> bool:
        if absence.probe is None and time.monotonic() >= absence.rests_until:
            # The first fails at once, and so gives the cause. Only one that waits reconnects.
            asking = protos.DescribeRequest(), protos.ServerDescription, _PROBE_SECONDS
            absence.probe = server.call("Describe", *asking, wait=absence.cause is not None)
        if absence.probe is None or not absence.probe.done():
            return False
        if error := absence.probe.exception():
            self._fail(server, error)
            self._down[server].cause = absence.cause or self._down[server].cause
            return False
        self.pipeline_version = self.pipeline_version or absence.probe.result().pipeline_version
        return True

    def _fail(self, server: Server, error: Any) -> None:
        failure = server.explain(error, self.under_way)
        if not isinstance(failure, ServerLostError):
            raise failure from None
        self.lose(failure)
