"""Finds the ports of a peer's processes that other hosts could reach."""

import contextlib
import ipaddress

import psutil


def beyond_loopback() -> list[str]:
    """Each HOST:PORT where this process or a descendant listens for TCP."""
    found = set()
    root = psutil.Process()
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            # psutil 6 renamed it.
            sockets = getattr(process, "net_connections", None) or process.connections
            found |= {it.laddr for it in sockets("tcp") if it.status == psutil.CONN_LISTEN}
    return sorted(
        f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        for host, port in found
        if not _is_loopback(host)
    )


def require_loopback() -> None:
    if found := beyond_loopback():
        raise PermissionError(f"it listens beyond loopback, at {', '.join(found)}")


def _is_loopback(host: str) -> bool:
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
