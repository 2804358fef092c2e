"""PyTorch's DataLoader over files, with Pillow, as ImageFolder has it."""

from feedbench_peers import data_loader
from feedbench_peers.vision import Vision
from feedbench_peers.work import Epochs, Work

OPTIONS = data_loader.OPTIONS


def check(work: Work) -> None:
    work.refuse_s3("reads only files; pytorch-s3 reads a bucket")


def load(work: Work, decoder: str = "pillow") -> Epochs:
    samples, vision = work.samples, Vision(work.transform, decoder)
    return data_loader.by_id(work, lambda id: (vision(samples.read(id)), samples.labels[id], id))
