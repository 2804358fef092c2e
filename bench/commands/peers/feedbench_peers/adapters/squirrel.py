# /// script
# dependencies = ["squirrel-core[s3]==0.20.2"]
# ///
"""Squirrel's MessagePack shards, streamed in a DataLoader's workers, with torchvision's decoder."""

import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from squirrel.driver import MessagepackDriver
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from feedbench_peers import data_loader
from feedbench_peers.samples import Samples
from feedbench_peers.vision import Vision
from feedbench_peers.work import Epochs, Work

OPTIONS = data_loader.OPTIONS | {"shuffle": 1000, "prefetch_buffer": 4}


def convert(samples: Samples, folder: Path, options: dict[str, Any]) -> None:
    store = MessagepackDriver(str(folder)).store
    for number, shard in enumerate(samples.shards()):
        store.set([sample._asdict() for sample in shard], f"{number:06}")


class _Stream(IterableDataset):
    def __init__(self, work: Work) -> None:
        self._work = work
        self._epochs = itertools.count()

    def __iter__(self) -> Iterator[Any]:
        work, worker = self._work, get_worker_info()
        # Its own shuffle of the shards differs between workers, which would then repeat some.
        keys = [Path(url).stem for url in work.files]
        random.Random(work.seed + next(self._epochs)).shuffle(keys)
        keys = keys[work.rank :: work.ranks][worker.id if worker else 0 :: work.threads]
        samples = MessagepackDriver(work.copy).get_iter(
            keys_iterable=keys,
            prefetch_buffer=work.options["prefetch_buffer"],
            shuffle_item_buffer=work.options["shuffle"],
        )
        if work.filtered:
            samples = samples.filter(lambda it: work.wanted[it["id"]])
        vision = Vision(work.transform)
        yield from samples.map(lambda it: (vision(it["image"]), it["label"], it["id"]))


def load(work: Work) -> Epochs:
    return itertools.repeat(
        DataLoader(_Stream(work), work.batch_size, **data_loader.settings(work))
    )
