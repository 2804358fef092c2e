"""Finds feedbench's module for this Python's PyTorch, and compiles one if there is none.

It prints the variables with which the trainer loads both, or else a cause and then a remedy. Given
a PyTorch package's folder, it compiles a module for that into the installation, to be shipped.

It runs on Python 3.8 with nothing installed, and does not import torch, which takes seconds.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import hashlib
import importlib.util
import os
import re
import shlex
import subprocess
import sys
import uuid
from pathlib import Path

_PREFIX = Path(__file__).resolve().parents[2]
_SOURCE = _PREFIX / "share/feedbench/module-source"
_FLAGS = ["-std=c++20", "-O1", "-w", "-s", "-fPIC", "-shared", "-ffp-contract=off", "-DNDEBUG"]
_FLAGS += ["-DUSE_DISTRIBUTED", "-DUSE_C10D_GLOO"]


class _UnusableError(Exception):
    """Its two arguments are the cause and the remedy."""


def _find_torch() -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise _UnusableError(
            f"{sys.executable} has no PyTorch",
            "To add the feed, run `pip install torch`, or name its Python in FEEDBENCH_PYTHON.",
        )
    torch = Path(spec.origin).parent
    c10 = torch / "lib/libc10.so"
    if not c10.exists() or b"__cxx11" not in c10.read_bytes():
        raise _UnusableError(
            f"the PyTorch in {torch} has no libraries with the C++11 ABI",
            "Install PyTorch 2.7 or later.",
        )
    return torch


def _version(torch: Path) -> str:
    return str(re.findall(r"__version__ = ['\"](.*)['\"]", (torch / "version.py").read_text())[0])


def _shipped_module(torch: Path) -> Path | None:
    """Where it would be. Only PyTorch's own releases of one minor version share a module."""
    release = re.fullmatch(r"(\d+\.\d+)\.\d+(\+(cpu|cu\d+))?", _version(torch))
    return _PREFIX / f"lib/feedbench/torch-{release[1]}.so" if release else None


def _compile(torch: Path, module: Path) -> None:
    # As one unit, because nearly all of the time goes to PyTorch's headers.
    unit = "".join(f'#include "{it}"\n' for it in sorted(_SOURCE.glob("trainer_client/**/*.cc")))
    folders = [_SOURCE, torch / "include", torch / "include/torch/csrc/api/include"]
    headers = [f"-I{folder}" for folder in folders]
    partial = module.with_suffix(f".{uuid.uuid4().hex}.partial")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    # PyTorch's own copy of Gloo's headers comes first, if it has one.
    command = [*compiler, *_FLAGS, *headers, "-idirafter", _SOURCE / "include"]
    command += [_SOURCE / "common/buffer_pool.cc", "-x", "c++", "-", "-o", partial]
    remedy = "Set CXX to GCC 11 or later, or use a PyTorch that feedbench has a module for"
    shipped = sorted(it.stem[len("torch-") :] for it in _PREFIX.glob("lib/feedbench/torch-*.so"))
    remedy = f"{remedy}: {', '.join(shipped)}." if shipped else remedy.partition(",")[0] + "."
    cause = f"the module for PyTorch {_version(torch)} could not be compiled"
    try:
        outcome = subprocess.run(
            list(map(str, command)), input=unit, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise _UnusableError(f"{cause}: {compiler[0]}: {error.strerror}", remedy) from error
    if outcome.returncode != 0:
        first = re.search(r".*error.*", outcome.stderr)
        raise _UnusableError(f"{cause}: {first[0] if first else 'the compiler failed'}", remedy)
    partial.rename(module)


def _cached_module(torch: Path) -> Path:
    digest = hashlib.sha256((torch / "lib/libc10.so").read_bytes())
    for file in [Path(__file__), *sorted(filter(Path.is_file, _SOURCE.rglob("*")))]:
        digest.update(file.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "feedbench/torch"
    module = cache / f"{_version(torch)}-{digest.hexdigest()[:16]}.so"
    if module.exists():
        return module
    try:
        cache.mkdir(parents=True, exist_ok=True)
        lock = module.with_suffix(".lock").open("w")
    except OSError as error:
        raise _UnusableError(
            f"a module cannot be kept in {cache}: {error.strerror}",
            "Set XDG_CACHE_HOME to a folder that you can write to.",
        ) from error
    with lock:
        # A launcher starts many of these at once. On a file system without locks, each compiles.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not module.exists():
            note = f"compiling for PyTorch {_version(torch)}, which takes a minute or two, once"
            print(note, file=sys.stderr, flush=True)
            _compile(torch, module)
    return module


def _newer_cpp_library() -> str:
    """The one that PyTorch would get in this Python, if the wheel's own is too old for it."""
    ours = _PREFIX / "lib/libstdc++.so.6"
    if not ours.exists():
        return ""
    ctypes.CDLL("libstdc++.so.6")
    theirs = re.findall(r"/.*libstdc\+\+\.so.*", Path("/proc/self/maps").read_text())[0]

    def age(library: Path) -> int:
        return max(map(int, re.findall(rb"GLIBCXX_3\.4\.(\d+)", library.read_bytes())))

    return str(theirs) if age(Path(theirs)) > age(ours) else ""


def _has_shared_protobuf(torch: Path) -> bool:
    """As conda-forge's has. PyTorch's own builds keep theirs to themselves."""
    return any((torch / "lib/libtorch.so").resolve().parent.glob("libprotobuf.so.*.*.*"))


def _variables() -> dict[str, str]:
    torch = _find_torch()
    shipped = _shipped_module(torch)
    module = shipped if shipped and shipped.exists() else _cached_module(torch)
    libraries = [*torch.glob("lib/libtorch_global_deps.so"), torch / "lib/libtorch.so", module]
    # cuDNN and NVRTC open their own parts by name, which `import torch` would have loaded.
    folders = [torch / "lib", *(it for site in sys.path for it in Path(site).glob("nvidia/*/lib"))]
    return {
        "FEEDBENCH_TORCH_LIBRARIES": ":".join(str(it.resolve()) for it in libraries),
        "FEEDBENCH_TORCH_DEEPBIND": "1" if _has_shared_protobuf(torch) else "",
        "LD_LIBRARY_PATH": ":".join(map(str, folders)),
        "LD_PRELOAD": _newer_cpp_library(),
    }


def main() -> None:
    try:
        if len(sys.argv) == 1:
            print("\n".join(f"{name}={value}" for name, value in _variables().items()))
        elif module := _shipped_module(Path(sys.argv[1])):
            _compile(Path(sys.argv[1]), module)
    except _UnusableError as error:
        print("\n".join(error.args), file=sys.stdout if len(sys.argv) == 1 else sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main()
