# /// script
# dependencies = ["nvidia-dali-cuda130==2.4.0"]
# ///
"""NVIDIA DALI, decoding and transforming on the GPU."""

import torch

from feedbench_peers.adapters import dali
from feedbench_peers.errors import UnsupportedError
from feedbench_peers.work import Epochs, Work

CHEAPER = "decodes on the GPU, whose time an emulated step does not miss"
OPTIONS = dali.OPTIONS


def check(work: Work) -> None:
    if not torch.cuda.is_available():
        raise UnsupportedError("needs a GPU")


def load(work: Work) -> Epochs:
    return dali.load(work, torch.cuda.current_device())
