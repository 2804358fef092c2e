"""The C++ client and the Python one behind one interface, for test_conformance.py.

`options` are RemoteLoader's keyword arguments, which `feedbench run` has under the same names.
A failure is a LoaderError from either.
"""

import contextlib
import json
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch
from harness import ENDLESS, HUNG, QUICK

from feedbench import LoaderError, RemoteLoader, measure


class Loaded(NamedTuple):
    digest: str
    delivered: int
    missing: int
    steps: list[int]
    """Of each rank."""
    batches: list[int]
    losses: list[int]
    """Both of each server."""


def flags(options):
    return [word for key, it in options.items() for word in (f"--{key.replace('_', '-')}", it)]


def addresses(servers):
    return ",".join(server.address for server in servers)


class SlowStart(torch.nn.Module):
    """TorchScript cannot sleep, so its first call counts to `count`."""

    def __init__(self, count):
        super().__init__()
        self.count = count
        self.scores = torch.nn.Linear(3, 3)

    def forward(self, images):
        while self.count > 0:
            self.count -= 1
        return self.scores(images.mean([2, 3]))


def save_slow_start(path, seconds):
    count = 500_000
    trial = torch.jit.script(SlowStart(count))
    began = time.thread_time()
    trial(torch.zeros(1, 3, 1, 1))
    counts_per_second = count / (time.thread_time() - began)
    torch.jit.script(SlowStart(int(seconds * counts_per_second))).save(path)


class CppClient:
    def __init__(self, feedbench):
        self._feedbench = feedbench

    def load(self, servers, epochs=1, ranks=1, step=None, **options):
        with self._start(servers, step, epochs=epochs, ranks=ranks, **options) as process:
            result = self._result(process)
        (run,) = result["runs"]
        audit, used = run["audit"], run["servers"]
        batches, losses = ([int(it[key]) for it in used] for key in ("batches", "losses"))
        assert not any(losses) or "lost_server" in [it["code"] for it in result["warnings"]]
        assert audit["padded"] == audit["delivered"] - epochs * result["dataset"]["samples"]
        steps = [it["steps"] for it in run["job"]["ranks"]] if ranks > 1 else [sum(batches)]
        return Loaded(audit["digest"], audit["delivered"], audit["missing"], steps, batches, losses)

    def measure(self, servers, duration, repeats=1, step=None, pause=None, **options):
        """Returns the rate. With `pause`, the step is a model's, and its first takes that long."""
        options |= {"duration": f"{duration}s", "repeats": repeats}
        if pause:
            model = self._feedbench.home / "slow_start.pt"
            save_slow_start(model, pause)
            options |= {"model": model, "device": "cpu"}
        with self._start(servers, None if pause else step, **options) as process:
            return self._result(process)["runs"][0]["samples_per_second"]

    @contextlib.contextmanager
    def loading(self, servers, step, **options):
        """Loads until the block ends, and must not fail meanwhile."""
        with self._start(servers, step, *ENDLESS, **options) as process:
            yield
            assert process.poll() is None, process.stderr.read()
            process.terminate()
            process.communicate(timeout=HUNG)

    @contextlib.contextmanager
    def _start(self, servers, step, *more, **options):
        if step:
            options["step"] = f"{step}s"
        run = ["run", "--mode", "remote", "--server", addresses(servers), *QUICK, "--json", "-"]
        with self._feedbench.start(*run, *more, *flags(options)) as process:
            try:
                yield process
            finally:
                process.kill()

    def _result(self, process):
        out, error = process.communicate(timeout=HUNG)
        if process.returncode == 1:
            raise LoaderError(error)
        assert process.returncode == 0, error
        return json.loads(out)


class PythonClient:
    def load(self, servers, epochs=1, ranks=1, step=None, **options):
        seen, stats = defaultdict(set), []
        for rank in range(ranks):
            with self._open(servers, rank=rank, world_size=ranks, digest=True, **options) as loader:
                for _ in range(epochs):
                    for batch in loader:
                        seen[batch.epoch].update(batch.sample_ids)
                        time.sleep(step or 0)
            stats.append(loader.stats)
        batches = sum((it.server_batches for it in stats), Counter())
        losses = sum((it.server_losses for it in stats), Counter())
        return Loaded(
            digest=f"{sum(int(it.digest, 16) for it in stats) % 2**64:016x}",
            delivered=sum(it.samples for it in stats),
            missing=sum(len(set(range(loader.samples)) - seen[it]) for it in range(epochs)),
            steps=[it.batches for it in stats],
            batches=[batches[server.address] for server in servers],
            losses=[losses[server.address] for server in servers],
        )

    def measure(self, servers, duration, repeats=1, step=None, pause=None, **options):
        """Returns the rate. `pause` is the length of the first step."""
        first = iter([pause])
        take = (lambda _: time.sleep(next(first, step))) if pause else step
        with self._open(servers, **options) as loader:
            result = measure(loader, duration=duration, repeats=repeats, step=take)
        return result["runs"][0]["samples_per_second"]

    @contextlib.contextmanager
    def loading(self, servers, step, **options):
        """Loads until the block ends, and must not fail meanwhile."""
        ended = threading.Event()

        def load():
            with self._open(servers, **options) as loader:
                while not ended.is_set():
                    for _ in loader:
                        ended.wait(step)

        with ThreadPoolExecutor() as pool:
            loading = pool.submit(load)
            try:
                yield
            finally:
                ended.set()
            loading.result()

    def _open(self, servers, **options):
        return RemoteLoader(addresses(servers), tensors="numpy", **options)
