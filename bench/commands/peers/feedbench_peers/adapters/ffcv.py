# /// script
# dependencies = ["ffcv==1.0.2", "numba==0.68.1", "opencv-python==5.1.0.95"]
# ///
"""FFCV's own file and compiled pipeline. It builds against libopencv-dev and libturbojpeg0-dev."""

import io
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from ffcv import fields, transforms
from ffcv.fields import decoders
from ffcv.loader import Loader, OrderOption
from ffcv.writer import DatasetWriter
from PIL import Image

from feedbench_peers.samples import Samples
from feedbench_peers.transforms import Operation
from feedbench_peers.work import Epochs, Work

CHEAPER = "stores images raw if small and else as JPEGs of its own, and resizes with OpenCV"
OPTIONS = {"batches_ahead": 3}
COPY_OPTIONS = {"write_mode": "smart", "jpeg_quality": 90, "max_resolution": 0}


def check(work: Work) -> None:
    work.refuse_s3()
    _pipeline(work.transform.operations)


def convert(samples: Samples, folder: Path, options: dict[str, Any]) -> None:
    class Decoded:
        def __len__(self) -> int:
            return len(samples)

        def __getitem__(self, index: int) -> Any:
            image, label, id = samples[index]
            return np.asarray(Image.open(io.BytesIO(image)).convert("RGB")), label, id

    limit = {"max_resolution": options["max_resolution"] or None}
    image = fields.RGBImageField(**options | limit, smart_threshold=64 * 64 * 3)
    columns = {"image": image, "label": fields.IntField(), "id": fields.IntField()}
    DatasetWriter(str(folder / "data.beton"), columns).from_indexed_dataset(Decoded())


def _pipeline(operations: list[Operation]) -> list[Any]:
    """The crop is part of the decoder."""
    first, *rest = operations
    if first.name == "random_resized_crop":
        ranges = first.interval("scale"), first.interval("ratio")
        steps = [decoders.RandomResizedCropRGBImageDecoder(first.size, *ranges)]
    elif first.name == "resize" and first.short_side and rest and rest[0].name == "center_crop":
        size = rest.pop(0).size
        steps = [decoders.CenterCropRGBImageDecoder(size, size[0] / first.short_side)]
    elif first.name == "center_crop":
        # Right only for images of that very size. For others, the audit finds the shapes wrong.
        steps = [decoders.SimpleRGBImageDecoder()]
    else:
        first.refuse()
    for it in rest:
        if it.name == "flip":
            steps.append(transforms.RandomHorizontalFlip(it.number("p")))
        elif it.name == "cutout":
            steps.append(transforms.Cutout(it.size[0], it.fill))
        else:
            it.refuse()
    return steps


def load(work: Work) -> Epochs:
    loader = Loader(
        work.files[0],
        work.batch_size,
        work.threads,
        os_cache=True,
        order=OrderOption.RANDOM,
        distributed=work.ranks > 1,
        seed=work.seed,
        indices=work.chosen,
        drop_last=False,
        batches_ahead=work.options["batches_ahead"],
        pipelines={
            "image": [*_pipeline(work.transform.operations), transforms.ToTensor()],
            "label": [decoders.IntDecoder(), transforms.ToTensor()],
            "id": [decoders.IntDecoder(), transforms.ToTensor()],
        },
    )
    return itertools.repeat(loader)
