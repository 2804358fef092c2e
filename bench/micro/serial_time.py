#!/usr/bin/env python3
"""Finds what cannot be shared among cores in `feedbench run OPTIONS`, and the ceiling that it sets.

Usage: serial_time.py OPTIONS, which name the data and one mode.

It lists the locks that are held longest, and the busiest threads, by their CPU time for a batch of
the whole job. Each allows one batch in that time, however many cores there are. Reading the clock
makes a lock seem to be held longer, and gRPC's own locks are not seen. FEEDBENCH_BIN names the
folder of the programs, if it is not build/bin.
"""

import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

BIN = Path(os.environ.get("FEEDBENCH_BIN", Path(__file__).resolve().parents[2] / "build/bin"))
LOCK = struct.Struct("QQqq")
SETTLING_SECONDS, WATCHED_SECONDS, SPARE_SECONDS = 6, 5, 2
SHOWN = 6


class Serial(NamedTuple):
    process: int
    kind: str
    # A lock's address, or a thread's id.
    identity: int


def function_at(process: int, address: int) -> str:
    bases: dict[str, int] = {}
    for line in Path(f"/proc/{process}/maps").read_text().splitlines():
        span, *_, path = line.split(maxsplit=5)
        start, end = (int(edge, 16) for edge in span.split("-"))
        offset = address - bases.setdefault(path, start)
        if start <= address < end:
            command = ["addr2line", "--functions", "--demangle", "--exe", path, hex(offset)]
            name = subprocess.check_output(command, text=True).splitlines()[0]
            return name.replace("(anonymous namespace)::", "").replace("feedbench::", "")[:70]
    return "?"


def locks(table: Path) -> Iterator[tuple[int, int, int]]:
    """Each one's address, the code that last took it, and its time."""
    for mutex, caller, held_ns, _ in LOCK.iter_unpack(table.read_bytes()):
        if held_ns > 0:
            yield mutex, caller, held_ns


def nanoseconds(folder: Path) -> Counter[Serial]:
    used: Counter[Serial] = Counter()
    for table in folder.iterdir():
        process = int(table.name)
        for mutex, _, held_ns in locks(table):
            used[Serial(process, "lock", mutex)] = held_ns
        for task in Path(f"/proc/{process}").glob("task/*"):
            with suppress(OSError):
                running_ns = int((task / "schedstat").read_text().split()[0])
                used[Serial(process, "thread", int(task.name))] = running_ns
    return used


def describe(serial: Serial, folder: Path) -> str:
    program = Path(f"/proc/{serial.process}/exe").readlink().name
    if serial.kind == "thread":
        name = Path(f"/proc/{serial.process}/task/{serial.identity}/comm").read_text().strip()
    else:
        callers = {mutex: caller for mutex, caller, _ in locks(folder / str(serial.process))}
        name = function_at(serial.process, callers[serial.identity])
    return f"{program}: {serial.kind} {name}"


def longest(used: Counter[Serial], folder: Path) -> dict[str, int]:
    """Of those that are alike, such as a pool's threads, only the first."""
    found: dict[str, int] = {}
    for kind in ("lock", "thread"):
        wanted = len(found) + SHOWN
        for serial, used_ns in used.most_common():
            if serial.kind == kind and len(found) < wanted:
                with suppress(OSError):
                    found.setdefault(describe(serial, folder), used_ns)
    return found


def main() -> None:
    duration = SETTLING_SECONDS + WATCHED_SECONDS + SPARE_SECONDS
    command = [str(BIN / "feedbench"), "run", "--device", "none", "--no-isolate", *sys.argv[1:]]
    command += ["--repeats=1", f"--duration={duration}s", "--json=-"]
    with tempfile.TemporaryDirectory() as name:
        preload = {"LD_PRELOAD": str(BIN / "liblock_timer.so"), "FEEDBENCH_LOCKS": name}
        with subprocess.Popen(command, env=os.environ | preload, stdout=subprocess.PIPE) as run:
            time.sleep(SETTLING_SECONDS)
            began, before = time.monotonic(), nanoseconds(Path(name))
            time.sleep(WATCHED_SECONDS)
            seconds, used = time.monotonic() - began, nanoseconds(Path(name)) - before
            found = longest(used, Path(name))
            output = run.communicate()[0]
    if run.returncode != 0:
        sys.exit(run.returncode)
    result = json.loads(output)
    batch = result["scenario"]["batch_size"]
    batches = seconds * result["runs"][0]["samples_per_second"]["median"] / batch
    print(f"{'µs a batch':>10} {'ceiling, samples/s':>19}")
    for what, used_ns in found.items():
        print(f"{used_ns / batches / 1e3:10.1f} {1e9 * batch * batches / used_ns:19,.0f}  {what}")


if __name__ == "__main__":
    main()
