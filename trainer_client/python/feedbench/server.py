"""How one server is reached."""

import ipaddress
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import grpc

from feedbench import protos
from feedbench.errors import LoaderError

_SERVICE = "/feedbench.Loader/"
# gRPC has several codes for a connection that broke.
_BROKEN = {"UNAVAILABLE", "CANCELLED", "UNKNOWN", "INTERNAL", "DEADLINE_EXCEEDED"}
# These concern one server, and not the request or the data.
_REFUSALS = {"FAILED_PRECONDITION", "NOT_FOUND", "RESOURCE_EXHAUSTED", "UNAUTHENTICATED"}


@dataclass(frozen=True)
class Access:
    """Certificates and the key are PEM. Without `authorities`, TLS trusts the system's."""

    tls: bool = False
    authorities: bytes | None = None
    certificate: bytes | None = None
    key: bytes | None = None
    name: str | None = None
    token: str | None = None


class ServerLostError(LoaderError):
    """Another server, or this one later, may do what it did not."""

    def __init__(self, server: "Server", cause: str) -> None:
        super().__init__(f"the server at {server.address}: {cause}")
        self.server = server


class Server:
    """Channels to one address, each on a socket of its own."""

    def __init__(self, host: str, address: str, access: Access, connections: int) -> None:
        self.address = address
        self._metadata = [("authorization", f"Bearer {access.token}")] if access.token else []
        self.channels = [_channel(address, access.name or host, access) for _ in range(connections)]

    def call(
        self, method: str, request: Any, reply: Any, timeout: float, wait: bool = False
    ) -> Any:
        """Returns a future. With `wait`, it keeps trying to connect until the timeout."""
        stub = self.channels[0].unary_unary(
            _SERVICE + method, type(request).SerializeToString, reply.FromString
        )
        return stub.future(request, timeout=timeout, metadata=self._metadata, wait_for_ready=wait)

    def load(self, channel: Any, requests: Iterable[Any]) -> Any:
        """Returns the stream of replies, each as its bytes."""
        stub = channel.stream_stream(_SERVICE + "Load", protos.LoadRequest.SerializeToString)
        return stub(iter(requests), metadata=self._metadata)

    def explain(self, error: Any, refusal_is_loss: bool) -> LoaderError:
        code = error.code().name
        if code in _BROKEN or (refusal_is_loss and code in _REFUSALS):
            return ServerLostError(self, error.details() or code)
        return LoaderError(f"the server at {self.address}: {error.details()} ({code})")

    def close(self) -> None:
        for channel in self.channels:
            channel.close()


def find_servers(names: Iterable[str], access: Access, connections: int) -> list[Server]:
    """A name stands for all of its addresses."""
    found = {}
    for name in names:
        host, _, port = name.strip().rpartition(":")
        host = host.strip("[]")
        if not host or not port.isdigit():
            raise ValueError(f"'{name}' is not HOST:PORT")
        try:
            places = socket.getaddrinfo(host, int(port), type=socket.SOCK_STREAM)
        except OSError as error:
            raise LoaderError(f"cannot resolve {host}: {error.strerror}") from None
        for *_, place in places:
            ip = ipaddress.ip_address(place[0])
            if access.token and not access.tls and not ip.is_loopback:
                raise ValueError(f"the token would go to {name} in the clear; pass tls_ca or tls")
            found[f"[{ip}]:{port}" if ip.version == 6 else f"{ip}:{port}"] = host
    if not found:
        raise ValueError("there must be at least one server")
    return [Server(host, address, access, connections) for address, host in found.items()]


def _channel(address: str, tls_name: str, access: Access) -> Any:
    options: dict[str, int | str] = {
        # Otherwise channels with equal options share one socket.
        "grpc.use_local_subchannel_pool": 1,
        "grpc.enable_http_proxy": 0,
        "grpc.enable_retries": 0,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 500,
        "grpc.max_receive_message_length": -1,
        "grpc.experimental.tcp_read_chunk_size": 256 << 10,
        "grpc.experimental.tcp_min_read_chunk_size": 256 << 10,
        # These notice a frozen server. The answer to a ping queues behind data.
        "grpc.keepalive_time_ms": 1000,
        "grpc.keepalive_timeout_ms": 10_000,
        "grpc.http2.ping_timeout_ms": 10_000,
        "grpc.http2.max_pings_without_data": 0,
    }
    if not access.tls:
        return grpc.insecure_channel(address, list(options.items()))
    options["grpc.ssl_target_name_override"] = tls_name
    credentials = grpc.ssl_channel_credentials(access.authorities, access.key, access.certificate)
    return grpc.secure_channel(address, credentials, list(options.items()))
