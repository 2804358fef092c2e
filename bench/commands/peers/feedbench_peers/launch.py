"""Starts the worker with ../loopback_only.cc preloaded, which its children inherit."""

import os
import sys
from pathlib import Path

_LIBRARY = "libloopback-only.so"


def loopback_environment() -> dict[str, str]:
    folder = Path(__file__).parents[4] / "lib" / "feedbench"
    if not (folder / _LIBRARY).exists():
        sys.exit(f"{folder / _LIBRARY} is missing. Build or install feedbench again.")
    # LD_PRELOAD cannot hold a path with a space in it.
    added = {"LD_PRELOAD": _LIBRARY, "LD_LIBRARY_PATH": str(folder)}
    return os.environ | {
        name: ":".join(filter(None, [os.environ.get(name), value])) for name, value in added.items()
    }


def main() -> None:
    if _LIBRARY not in os.environ.get("LD_PRELOAD", ""):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], loopback_environment())
    from feedbench_peers import worker

    worker.main()
