# /// script
# dependencies = ["webdataset==1.0.2"]
# ///
"""WebDataset's tar shards, batched in a DataLoader's workers, with torchvision's decoder."""

import itertools
from pathlib import Path
from typing import Any

import webdataset

from feedbench_peers import data_loader
from feedbench_peers.samples import Samples
from feedbench_peers.vision import Vision
from feedbench_peers.work import Epochs, Work

OPTIONS = data_loader.OPTIONS | {"decoder": "torchvision", "shuffle": 1000, "cache": False}


def convert(samples: Samples, folder: Path, options: dict[str, Any]) -> None:
    for number, shard in enumerate(samples.shards()):
        with webdataset.TarWriter(str(folder / f"{number:06}.tar"), encoder=False) as tar:
            for image, label, id in shard:
                tar.write({"__key__": str(id), "img": image, "cls": b"%d" % label})


def load(work: Work) -> Epochs:
    if bucket := work.bucket:
        # In place of a `pipe:` to the AWS command line, which would start a process for each shard.
        webdataset.gopen_schemes["s3"] = lambda url, *_, **__: bucket.open(url)
    vision = Vision(work.transform, work.options["decoder"])
    dataset = webdataset.WebDataset(
        work.files,
        shardshuffle=len(work.files),
        nodesplitter=webdataset.split_by_node,
        empty_check=False,
        cache_dir=str(work.cache) if work.options["cache"] else None,
    )
    if work.filtered:
        dataset = dataset.select(lambda it: work.wanted[int(it["__key__"])])
    dataset = (
        dataset.shuffle(work.options["shuffle"])
        .map(lambda it: (vision(it["img"]), int(it["cls"]), int(it["__key__"])))
        .batched(work.batch_size)
    )
    loader = webdataset.WebLoader(dataset, batch_size=None, **data_loader.settings(work))
    return itertools.repeat(loader)
