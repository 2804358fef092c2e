"""The scenario's transform, with its defaults filled in."""

import math
import random
from dataclasses import dataclass
from typing import Any, NoReturn

from feedbench.feed import IMAGENET_MEAN, IMAGENET_STD
from feedbench_peers.errors import UnsupportedError

_DEFAULTS: dict[str, dict[str, list[float]]] = {
    "random_resized_crop": {"scale": [0.08, 1], "ratio": [3 / 4, 4 / 3]},
    "random_crop": {"padding": [0]},
    "flip": {"p": [0.5]},
    "normalize": {"mean": [*IMAGENET_MEAN], "std": [*IMAGENET_STD]},
}


@dataclass(frozen=True)
class Operation:
    """As docs/images.md describes it."""

    name: str
    arguments: dict[str, list[float]]
    fill: tuple[int, ...] = (0, 0, 0)
    """The colour of padding and of holes."""

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return int(self.arguments["size"][0]), int(self.arguments["size"][-1])

    @property
    def short_side(self) -> int | None:
        """Of a resize that keeps the ratio."""
        return self.size[0] if len(self.arguments["size"]) == 1 else None

    def number(self, name: str) -> float:
        return self.arguments[name][0]

    def interval(self, name: str) -> tuple[float, float]:
        return self.arguments[name][0], self.arguments[name][-1]

    def refuse(self) -> NoReturn:
        raise UnsupportedError(f"has no {self.name} at that place in a transform")

    def resized(self, height: int, width: int) -> tuple[int, int]:
        """What `resize` makes of such an image."""
        if self.short_side is None:
            return self.size
        short = min(height, width)
        return height * self.short_side // short, width * self.short_side // short

    def draw_area(self, height: int, width: int) -> tuple[int, int, int, int]:
        """The top, left, height and width of a `random_resized_crop`."""
        low, high = map(math.log, self.interval("ratio"))
        for _ in range(10):
            area = height * width * random.uniform(*self.interval("scale"))
            ratio = math.exp(random.uniform(low, high))
            h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < h <= height and 0 < w <= width:
                return random.randint(0, height - h), random.randint(0, width - w), h, w
        side = min(height, width)
        return (height - side) // 2, (width - side) // 2, side, side


@dataclass(frozen=True)
class Transform:
    operations: list[Operation]
    """Without `normalize`, which is the feed's work."""
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    @staticmethod
    def of(listed: Any) -> "Transform":
        """From PeerTask.Operations."""
        operations = []
        constants = {}
        fill: tuple[int, ...] = (0, 0, 0)
        for each in listed:
            given = {key: list(numbers.values) for key, numbers in each.arguments.items()}
            arguments = _DEFAULTS.get(each.name, {}) | given
            if each.name == "normalize":
                constants = {key: tuple(values * 3)[:3] for key, values in arguments.items()}
                fill = tuple(round(255 * mean) for mean in constants["mean"])
            else:
                operations.append(Operation(each.name, arguments, fill))
        return Transform(operations, **constants)

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of what it makes."""
        size = (1, 1)
        for operation in self.operations:
            if operation.name.endswith("crop"):
                size = operation.size
            elif operation.name == "resize":
                size = operation.resized(*size)
        return size


EVAL = Transform([Operation("resize", {"size": [256]}), Operation("center_crop", {"size": [224]})])
