# /// script
# dependencies = ["s3torchconnector==1.5.0"]
# ///
"""PyTorch's DataLoader over loose objects, with Amazon's S3 connector and torchvision's decoder."""

from s3torchconnector import S3ClientConfig, S3MapDataset

from feedbench_peers import data_loader
from feedbench_peers.errors import UnsupportedError
from feedbench_peers.vision import Vision
from feedbench_peers.work import Epochs, Work

OPTIONS = data_loader.OPTIONS


def check(work: Work) -> None:
    if work.bucket is None:
        raise UnsupportedError("reads only from S3")


def load(work: Work) -> Epochs:
    assert work.bucket
    samples, vision = work.samples, Vision(work.transform)
    objects = S3MapDataset.from_objects(
        [samples.url(id) for id in range(len(samples))],
        region=work.bucket.region,
        endpoint=work.bucket.endpoint,
        s3client_config=S3ClientConfig(
            unsigned=work.bucket.anonymous, force_path_style=work.bucket.endpoint is not None
        ),
    )
    return data_loader.by_id(work, lambda id: (vision(objects[id].read()), samples.labels[id], id))
