"""PyTorch's DataLoader, set up as its tuning guide advises, for the adapters that build on it."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import DataLoader

from feedbench_peers.work import Epochs, Work

OPTIONS: dict[str, Any] = {"prefetch_factor": 2}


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


def by_id(work: Work, load_sample: Callable[[int], tuple[Any, int, int]]) -> Epochs:
    """For data that can be read in any order. `load_sample` returns an image, a label and an id."""
    loader = DataLoader(
        _Mapped(load_sample), work.batch_size, sampler=_Shares(work), **settings(work)
    )
    return itertools.repeat(loader)


class _Mapped:
    def __init__(self, load_sample: Callable[[int], Any]) -> None:
        self._load_sample = load_sample

    def __getitem__(self, id: int) -> Any:
        return self._load_sample(id)


class _Shares:
    def __init__(self, work: Work) -> None:
        self._shares = map(work.share, itertools.count())

    def __iter__(self) -> Iterator[int]:
        # A generator, because a DataLoader makes iterators that it never starts.
        yield from next(self._shares).tolist()
