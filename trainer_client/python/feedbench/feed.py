"""From a host tensor to one that a model takes."""

import functools
import queue
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def normalize(
    images: Any,
    device: Any = None,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Any:
    """Copies a uint8 NHWC torch tensor to `device`, and there makes it normalised float32 NCHW."""
    if not hasattr(images, "element_size"):
        raise TypeError(f"normalize takes a torch tensor, and got {type(images).__name__}")
    if images.ndim != 4 or images.shape[3] != 3 or images.element_size() != 1:
        raise ValueError(f"expected uint8 N x H x W x 3, and got {images.dtype} {[*images.shape]}")
    pixels = images.to(device, non_blocking=True).permute(0, 3, 1, 2).float()
    scale, shift = _scale_and_shift(pixels.device, tuple(mean), tuple(std))
    return pixels.mul_(scale).add_(shift)


@functools.lru_cache(maxsize=64)
def _scale_and_shift(device: Any, mean: tuple[float, ...], std: tuple[float, ...]) -> Any:
    """These are kept, because making a tensor on a GPU waits for all that is queued there."""
    import torch

    rows = [[1 / (255 * each) for each in std], [-m / s for m, s in zip(mean, std, strict=True)]]
    return torch.tensor(rows, dtype=torch.float32, device=device).view(2, -1, 1, 1).unbind()


def one_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Makes each item on another thread while the one before is in use, as our own feed does."""
    wanted: queue.SimpleQueue[bool] = queue.SimpleQueue()
    made: queue.SimpleQueue[tuple[Item] | BaseException] = queue.SimpleQueue()

    def make() -> None:
        try:
            while wanted.get():
                made.put((next(items),))
        except BaseException as end:
            made.put(end)

    thread = threading.Thread(target=make, daemon=True)
    thread.start()
    wanted.put(True)
    try:
        while isinstance(outcome := made.get(), tuple):
            wanted.put(True)
            yield outcome[0]
        if not isinstance(outcome, StopIteration):
            raise outcome
    except GeneratorExit:
        wanted.put(False)
        thread.join()
