# /// script
# dependencies = ["litdata==0.2.76"]
# ///
"""LitData's optimised chunks and its StreamingDataLoader, which cache a bucket on disk."""

import itertools
from pathlib import Path
from typing import Any

import litdata
from litdata.streaming import downloader
from litdata.streaming.cache import Cache

from feedbench_peers import data_loader
from feedbench_peers.samples import Samples
from feedbench_peers.vision import Vision
from feedbench_peers.work import Epochs, Work

OPTIONS = data_loader.OPTIONS | {"max_pre_download": 2}


def check(work: Work) -> None:
    work.refuse_filter()


def convert(samples: Samples, folder: Path, options: dict[str, Any]) -> None:
    chunks = Cache(str(folder), chunk_bytes=samples.shard_bytes)
    for index, (image, label, id) in enumerate(itertools.chain.from_iterable(samples.shards())):
        chunks[index] = {"image": litdata.Image(bytes=image), "label": label, "id": id}
    chunks.done()
    chunks.merge()


def load(work: Work) -> Epochs:
    # Its fast downloader refuses an http:// endpoint, and has no public setting for that.
    if work.bucket and (work.bucket.endpoint or "").startswith("http:"):
        downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = "true"
    transform = Vision(work.transform).transform
    dataset = litdata.StreamingDataset(
        work.copy,
        cache_dir=str(work.cache) if work.bucket else None,
        shuffle=True,
        drop_last=False,
        seed=work.seed,
        max_pre_download=work.options["max_pre_download"],
        transform=lambda it: (transform(it["image"]), it["label"], it["id"]),
    )
    settings = data_loader.settings(work)
    return itertools.repeat(
        litdata.StreamingDataLoader(dataset, batch_size=work.batch_size, **settings)
    )
