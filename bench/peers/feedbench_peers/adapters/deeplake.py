# /// script
# dependencies = ["deeplake==4.7.4"]
# ///
"""Deep Lake, the successor of Hub: an image column that it decodes itself, in a DataLoader."""

from pathlib import Path
from typing import Any

import boto3
import deeplake
import torch

from feedbench_peers import data_loader
from feedbench_peers.samples import Samples
from feedbench_peers.vision import Vision
from feedbench_peers.work import Epochs, Work

OPTIONS = data_loader.OPTIONS


def convert(samples: Samples, folder: Path, options: dict[str, Any]) -> None:
    dataset = deeplake.create(str(folder))
    is_png = samples.read(0).startswith(b"\x89PNG")
    dataset.add_column("image", deeplake.types.Image(sample_compression="png" if is_png else "jpg"))
    dataset.add_column("label", deeplake.types.Int64())
    for first in range(0, len(samples), 1024):
        rows = [samples[id] for id in range(first, min(first + 1024, len(samples)))]
        dataset.append({"image": [it.image for it in rows], "label": [it.label for it in rows]})
    dataset.commit()


def _credentials(work: Work) -> dict[str, str] | None:
    if work.bucket is None:
        return None
    found = {"aws_region": work.bucket.region, "endpoint_url": work.bucket.endpoint}
    if keys := boto3.Session().get_credentials():
        found |= {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key}
        found |= {"aws_session_token": keys.token}
    if work.bucket.endpoint:
        found |= {"s3_force_path_style": "true"}
    return {key: value for key, value in found.items() if value}


def load(work: Work) -> Epochs:
    rows = deeplake.open_read_only(work.copy, creds=_credentials(work))
    transform = Vision(work.transform).transform

    def load_sample(id: int) -> tuple[Any, int, int]:
        row = rows[id]
        pixels = torch.from_numpy(row["image"]).permute(2, 0, 1)
        return transform(pixels[:3].expand(3, -1, -1)), row["label"], id

    return data_loader.by_id(work, load_sample)
