# /// script
# dependencies = ["deeplake==4.7.4"]
# ///
"""Deep Lake, the successor of Hub: read by row in a DataLoader, with torchvision's decoder."""

import importlib
import os
from pathlib import Path
from typing import Any

import boto3

from feedbench_peers import data_loader
from feedbench_peers.samples import Samples
from feedbench_peers.vision import Vision
from feedbench_peers.work import Epochs, Work

OPTIONS = data_loader.OPTIONS

# From its import on it reports to Sentry, and has no setting against that. Given a proxy of no
# known kind, the libcurl that carries the reports opens no connection.
os.environ.update(https_proxy="nowhere://127.0.0.1")
deeplake = importlib.import_module("deeplake")


def convert(samples: Samples, folder: Path, options: dict[str, Any]) -> None:
    dataset = deeplake.create(str(folder))
    # An Image column, which it decodes itself, loads at half the rate.
    dataset.add_column("image", deeplake.types.Bytes())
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
    vision = Vision(work.transform)

    def load_sample(id: int) -> data_loader.Loaded:
        row = rows[id]
        return vision(row["image"]), row["label"], id

    def load_samples(ids: list[int]) -> list[data_loader.Loaded]:
        # On S3 each row is a request, so they are all made before any is waited for.
        asked = [(rows[id].get_async("image"), rows[id].get_async("label"), id) for id in ids]
        return [(vision(image.result()), label.result(), id) for image, label, id in asked]

    return (
        data_loader.by_ids(work, load_samples)
        if work.bucket
        else data_loader.by_id(work, load_sample)
    )
