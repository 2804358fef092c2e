"""PyTorch's DataLoader, set up as its tuning guide advises, for the adapters that build on it."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, default_collate

from feedbench_peers.work import Epochs, Work

OPTIONS: dict[str, Any] = {"prefetch_factor": 2}

Loaded = tuple[Any, int, int]
"""An image, its label and its id."""


def settings(work: Work) -> dict[str, Any]:
    """A DataLoader's arguments, but for its data and its batches."""
    chosen = {"num_workers": work.workers, "pin_memory": work.device.startswith("cuda")}
    if work.workers == 0:
        return chosen
    return chosen | {
        "persistent_workers": True,
        "prefetch_factor": work.options.get("prefetch_factor", OPTIONS["prefetch_factor"]),
        "multiprocessing_context": "fork",
    }


def by_id(work: Work, load_sample: Callable[[int], Loaded]) -> Epochs:
    """For data that can be read in any order."""
    return by_ids(work, lambda ids: [load_sample(id) for id in ids])


def by_ids(work: Work, load_samples: Callable[[list[int]], list[Loaded]]) -> Epochs:
    """The same, for a loader that can ask for a batch's samples at once."""
    batches = BatchSampler(_Shares(work), work.batch_size, drop_last=False)
    loader = DataLoader(_Batches(load_samples), None, sampler=batches, **settings(work))
    return itertools.repeat(loader)


class _Batches:
    def __init__(self, load_samples: Callable[[list[int]], list[Loaded]]) -> None:
        self._load_samples = load_samples

    def __getitem__(self, ids: list[int]) -> Any:
        return default_collate(self._load_samples(ids))


class _Shares:
    def __init__(self, work: Work) -> None:
        self._shares = map(work.share, itertools.count())

    def __iter__(self) -> Iterator[int]:
        # A generator, because a DataLoader makes iterators that it never starts.
        yield from next(self._shares).tolist()
