# /// script
# dependencies = ["torchdata==0.11.0"]
# ///
"""TorchData's nodes over loose files or objects, with torchvision's decoder."""

import itertools
from typing import Any

from torch.utils.data import default_collate
from torchdata import nodes

from feedbench_peers.samples import Sample
from feedbench_peers.vision import Vision
from feedbench_peers.work import Epochs, Work

OPTIONS = {"method": "thread", "reads_in_flight": 32}


def load(work: Work) -> Epochs:
    vision = Vision(work.transform)

    def make_batch(items: list[Any]) -> Any:
        samples = (it if isinstance(it, Sample) else work.samples[it] for it in items)
        return default_collate([(vision(image), label, id) for image, label, id in samples])

    for epoch in itertools.count():
        node = nodes.IterableWrapper(work.share(epoch).tolist())
        if work.bucket:
            readers = work.options["reads_in_flight"]
            node = nodes.ParallelMapper(node, work.samples.__getitem__, readers, in_order=False)
        node = nodes.Batcher(node, work.batch_size, drop_last=False)
        node = nodes.ParallelMapper(
            node, make_batch, work.workers, in_order=False, method=work.options["method"]
        )
        if work.device.startswith("cuda"):
            node = nodes.PinMemory(node)
        yield nodes.Loader(node)
