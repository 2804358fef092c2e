"""A peer's copy of the data, in its own format: made once, and kept."""

import dataclasses
import hashlib
import inspect
import json
import os
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from feedbench_peers.adapter import Adapter, versions_for
from feedbench_peers.bucket import Bucket
from feedbench_peers.channel import Channel
from feedbench_peers.errors import UnsupportedError
from feedbench_peers.samples import Samples


@dataclasses.dataclass(frozen=True)
class Copy:
    url: str
    files: list[str]
    """Relative to it."""
    bytes: int
    seconds: float

    @staticmethod
    def at(url: str, bucket: Bucket | None) -> "Copy | None":
        """By the description beside it, which is written last."""
        if bucket:
            text = bucket.find(url + ".json")
        else:
            text = Path(url + ".json").read_bytes() if Path(url).is_dir() else None
        return Copy(**json.loads(text) | {"url": url}) if text else None


def as_files(samples: Samples, folder: Path, options: dict[str, Any]) -> None:
    """For a peer that reads loose objects, where the bucket has only shards."""
    shutil.copytree(samples.root, folder, dirs_exist_ok=True)


def ensure_copy(
    task: Any, adapter: Adapter, samples: Samples, bucket: Bucket | None, channel: Channel
) -> Copy | None:
    """None if the peer reads the samples where they are."""
    convert = adapter.convert
    if convert is None and bucket and not samples.root.startswith("s3://"):
        convert = as_files
    if convert is None:
        return None
    if bucket and not task.copies:
        raise UnsupportedError("needs a copy of the data on S3; name a prefix with --peer-data")
    name = convert.__module__.rpartition(".")[2].strip("_")
    code = inspect.getsource(convert), inspect.getsource(Samples)
    versions = [] if convert is as_files else versions_for(task.adapter)
    recipe = (Path(task.folder).name, code, versions, adapter.copy_options)
    identity = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    place = task.copies if bucket else os.path.abspath(task.copies or task.folder)
    url = f"{place.rstrip('/')}/{name}-{identity}"
    if copy := Copy.at(url, bucket):
        return copy
    channel.say(f"converting {samples.stored_bytes / 1e6:,.1f} MB of samples into {url}")
    folder = Path(task.scratch, "copy") if bucket else Path(f"{url}.{os.getpid()}.partial")
    try:
        copy = _convert(
            url,
            folder,
            lambda: convert(samples, folder, adapter.copy_options),
            samples.stored_bytes,
            channel,
        )
        _publish(copy, folder, bucket, channel)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return copy


def _sizes(folder: Path) -> dict[str, int]:
    sizes = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            try:
                sizes[str(path.relative_to(folder))] = path.stat().st_size
            except FileNotFoundError:
                continue
    return sizes


def _convert(
    url: str, folder: Path, write: Callable[[], None], needed: int, channel: Channel
) -> Copy:
    folder.mkdir(parents=True)
    if (free := shutil.disk_usage(folder).free) < needed:
        raise OSError(f"{folder.parent} has only {free / 1e6:,.0f} MB free")
    began = time.perf_counter()
    with channel.alive_while(lambda: _sizes(folder)):
        write()
    seconds = time.perf_counter() - began
    # Otherwise the kernel would write it out in the middle of a measurement.
    with channel.alive_while(time.monotonic):
        os.sync()
    sizes = _sizes(folder)
    return Copy(url, sorted(sizes), sum(sizes.values()), seconds)


def _publish(copy: Copy, folder: Path, bucket: Bucket | None, channel: Channel) -> None:
    description = folder.with_name(folder.name + ".json") if bucket else Path(copy.url + ".json")
    description.write_text(json.dumps(dataclasses.asdict(copy)))
    if bucket is None:
        folder.rename(copy.url)
        return
    with ThreadPoolExecutor(16) as uploaders:
        for _ in uploaders.map(
            lambda it: bucket.upload(folder / it, f"{copy.url}/{it}"), copy.files
        ):
            channel.beat()
    bucket.upload(description, copy.url + ".json")
