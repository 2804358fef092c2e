# /// script
# dependencies = ["mosaicml-streaming==0.13.0"]
# ///
"""MosaicML Streaming's MDS shards, which cache a bucket on disk, with torchvision's decoder."""

import contextlib
import itertools
from pathlib import Path
from typing import Any

from streaming import MDSWriter, StreamingDataset
from torch.utils.data import DataLoader

from feedbench_peers import data_loader
from feedbench_peers.samples import Samples
from feedbench_peers.vision import Vision
from feedbench_peers.work import Epochs, Work

OPTIONS = data_loader.OPTIONS | {"shuffle_algo": "py1e"}


def check(work: Work) -> None:
    work.refuse_filter()


def convert(samples: Samples, folder: Path, options: dict[str, Any]) -> None:
    columns = {"image": "bytes", "label": "int", "id": "int"}
    with MDSWriter(out=str(folder), columns=columns, size_limit=samples.shard_bytes) as writer:
        for sample in itertools.chain.from_iterable(samples.shards()):
            writer.write(sample._asdict())


def load(work: Work) -> Epochs:
    vision = Vision(work.transform)

    class Images(StreamingDataset):
        def __getitem__(self, at: int) -> Any:
            row = super().__getitem__(at)
            return vision(row["image"]), row["label"], row["id"]

    # It refuses a folder that an earlier process was killed while using, so each has a new name.
    local = Path(work.cache, "shards")
    if work.bucket is None:
        with contextlib.suppress(FileExistsError):
            local.symlink_to(work.copy)
    dataset = Images(
        remote=work.copy if work.bucket else None,
        local=str(local),
        batch_size=work.batch_size,
        shuffle=True,
        shuffle_seed=work.seed,
        shuffle_algo=work.options["shuffle_algo"],
    )
    return itertools.repeat(DataLoader(dataset, work.batch_size, **data_loader.settings(work)))
