# /// script
# dependencies = ["nvidia-dali-cuda130==2.4.0"]
# ///
"""NVIDIA DALI on the CPU, over loose files or objects, decoding only the crop."""

from typing import Any

import numpy as np
import torch
from nvidia.dali import Pipeline, fn, math, types
from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy

from feedbench_peers.transforms import Operation
from feedbench_peers.work import Epochs, Work

OPTIONS = {"prefetch_queue_depth": 2}

_HW = {"axis_names": "HW"}


def _decode(stored: Any, first: Operation, device: str) -> Any:
    plain = {"device": device, "adjust_orientation": False}
    if first.name != "random_resized_crop":
        return _apply(fn.decoders.image(stored, **plain), first)
    images = fn.decoders.image_random_crop(
        stored,
        random_area=first.interval("scale"),
        random_aspect_ratio=first.interval("ratio"),
        **plain,
    )
    return fn.resize(images, size=first.size, interp_type=types.INTERP_LINEAR)


def _apply(images: Any, it: Operation) -> Any:
    sides = images.shape(dtype=types.INT32, device="cpu")[:2]
    match it.name:
        case "resize":
            size = it.size
            if it.short_side:
                short = math.min(sides[0], sides[1])
                size = fn.cast(sides * it.short_side // short, dtype=types.FLOAT)
            return fn.resize(images, size=size, interp_type=types.INTERP_LINEAR)
        case "center_crop":
            # Halves go to the even side, as in torchvision, so that the pixels can be compared.
            spare = sides - np.array(it.size, np.int32)
            start = (spare + (spare // 2 & 1)) // 2
            return fn.slice(images, start=start, shape=it.size, out_of_bounds_policy="pad", **_HW)
        case "random_crop" if not it.number("padding"):
            place = {f"crop_pos_{axis}": fn.random.uniform(range=(0, 1)) for axis in "xy"}
            return fn.crop(images, crop=it.size, out_of_bounds_policy="pad", **place)
        case "flip":
            return fn.flip(images, horizontal=fn.random.coin_flip(probability=it.number("p")))
        case "cutout":
            corner = fn.random.uniform(range=(0, 1), shape=2)
            hole = {"shape": it.size, "fill_value": it.fill, **_HW}
            return fn.erase(images, anchor=corner, normalized_anchor=True, **hole)
    it.refuse()


def load(work: Work, gpu: int | None = None) -> Epochs:
    depth = work.options["prefetch_queue_depth"]
    pipeline = Pipeline(work.batch_size, work.threads, gpu, work.seed, prefetch_queue_depth=depth)
    with pipeline:
        # Its reader gives one number for each file, so that is the id, and the label is looked up.
        stored, ids = fn.readers.file(
            file_root=work.samples.root,
            files=[work.samples.key(id) for id in work.chosen],
            labels=work.chosen.tolist(),
            shuffle_after_epoch=True,
            shard_id=work.rank,
            num_shards=work.ranks,
            pad_last_batch=True,
            name="reader",
        )
        first, *rest = work.transform.operations
        images = _decode(stored, first, "cpu" if gpu is None else "mixed")
        for operation in rest:
            images = _apply(images, operation)
        pipeline.set_outputs(images, ids)
    batches = DALIGenericIterator(
        pipeline,
        ["images", "ids"],
        reader_name="reader",
        auto_reset=True,
        last_batch_policy=LastBatchPolicy.PARTIAL,
        prepare_first_batch=False,
    )
    labels = torch.from_numpy(work.samples.labels)
    while True:
        yield ((it["images"], labels[it["ids"].long()], it["ids"]) for (it,) in batches)
