# /// script
# dependencies = ["spdl==0.8.0"]
# ///
"""SPDL's pipeline of threads over loose files or objects, decoding and resizing with FFmpeg."""

import ctypes.util
import itertools
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import spdl.io
from spdl.pipeline import PipelineBuilder

from feedbench_peers.errors import UnsupportedError
from feedbench_peers.samples import Sample
from feedbench_peers.transforms import Operation
from feedbench_peers.work import Epochs, Work

OPTIONS = {"reads_in_flight": 32}


def check(work: Work) -> None:
    if not ctypes.util.find_library("avfilter"):
        raise UnsupportedError("needs FFmpeg's libraries, which the system's ffmpeg package has")
    list(_filters(work.transform.operations, 8192, 8192))


def _filters(operations: list[Operation], height: int, width: int) -> Iterator[str]:
    """FFmpeg's, with this sample's random choices made."""
    for it in operations:
        match it.name:
            case "random_resized_crop":
                top, left, h, w = it.draw_area(height, width)
                height, width = it.size
                yield f"crop={w}:{h}:{left}:{top},scale={width}:{height}:flags=bilinear"
            case "resize":
                height, width = it.resized(height, width)
                yield f"scale={width}:{height}:flags=bilinear,format=rgb24"
            case "center_crop" | "random_crop" if not any(it.arguments.get("padding", [])):
                spare = height - it.size[0], width - it.size[1]
                centred = it.name == "center_crop"
                top, left = (round(n / 2) if centred else random.randint(0, n) for n in spare)
                height, width = it.size
                yield f"crop={width}:{height}:{left}:{top}"
            case "flip":
                yield from ["hflip"] if random.random() < it.number("p") else []
            case "cutout":
                (h, w), colour = it.size, bytes(it.fill).hex()
                top, left = random.randint(0, height - h), random.randint(0, width - w)
                yield f"drawbox={left}:{top}:{w}:{h}:color=0x{colour}:t=fill"
            case _:
                it.refuse()


def load(work: Work) -> Epochs:
    def decode(item: Sample | int) -> tuple[Any, int, int]:
        image, label, id = item if isinstance(item, Sample) else work.samples[item]
        packets = spdl.io.demux_image(image)
        filters = _filters(work.transform.operations, packets.codec.height, packets.codec.width)
        return spdl.io.decode_packets(packets, ",".join([*filters, "format=rgb24"])), label, id

    def collate(items: list[Any]) -> Any:
        frames, labels, ids = zip(*items, strict=True)
        return spdl.io.to_torch(spdl.io.convert_frames(list(frames))), labels, ids

    readers = work.options["reads_in_flight"]
    for epoch in itertools.count():
        stages = PipelineBuilder().add_source(work.share(epoch).tolist())
        if work.bucket:
            pool = ThreadPoolExecutor(readers)
            stages = stages.pipe(work.samples.__getitem__, concurrency=readers, executor=pool)
        # Twice the threads, so that none waits for the event loop to hand it its next sample.
        stages = stages.pipe(decode, concurrency=2 * work.threads).aggregate(work.batch_size)
        pipeline = stages.pipe(collate).add_sink(3).build(num_threads=work.threads, max_failures=0)
        with pipeline.auto_stop():
            yield pipeline.get_iterator()
