"""PyTorch's DataLoader over files, with torchvision's decoder and its uint8 transforms."""

from feedbench_peers.adapters import pytorch
from feedbench_peers.work import Epochs, Work

OPTIONS = pytorch.OPTIONS
check = pytorch.check


def load(work: Work) -> Epochs:
    return pytorch.load(work, "torchvision")
