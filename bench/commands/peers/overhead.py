"""What the peers' harness costs a DataLoader, against a bare loop over the same one.

Usage: PYTHONPATH=build/share/feedbench/python python overhead.py IMAGE_FOLDER [ROUNDS]
"""

import statistics
import sys
from typing import Any

from torch.utils.data import DataLoader, RandomSampler
from torchvision import datasets, transforms

from feedbench.timing import Plan, Step, clock, time_loop
from feedbench_peers.fairness import Receipts
from feedbench_peers.trial import deliver

BATCH_SIZE, BATCHES, WORKERS, WARM_UP = 16, 48, 2, 6


def bare(loader: Any) -> float:
    arrivals = [clock() for _ in loader]
    return arrivals[-1] - arrivals[WARM_UP - 1]


def harnessed(loader: Any) -> float:
    deliveries = deliver(iter([loader]), 1, Receipts((224, 224)), None)
    turns = time_loop(deliveries, Plan(None, WORKERS, BATCHES), Step()).turns
    return turns[-1].stepped - turns[WARM_UP - 1].stepped


def main() -> None:
    steps = [transforms.RandomResizedCrop(224), transforms.PILToTensor()]
    images = datasets.ImageFolder(sys.argv[1], transforms.Compose(steps))
    sampler = RandomSampler(images, num_samples=BATCH_SIZE * BATCHES)
    loader = DataLoader(
        images, BATCH_SIZE, sampler=sampler, num_workers=WORKERS, persistent_workers=True
    )
    bare(loader)
    ratios = []
    for turn in range(int(sys.argv[2]) if len(sys.argv) > 2 else 30):
        seconds = {way: way(loader) for way in [bare, harnessed][:: 1 if turn % 2 else -1]}
        ratios.append(seconds[bare] / seconds[harnessed])
    low, median, high = statistics.quantiles(ratios)
    print(f"harnessed over bare rate: median {median:.3f}, quartiles {low:.3f} to {high:.3f}")


if __name__ == "__main__":
    main()
