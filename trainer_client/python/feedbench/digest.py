"""The hash that an audit's digest sums, as pipeline/batch.cc defines it."""

from typing import Any

import numpy as np
import xxhash

from feedbench.batch import parts_of

MASK = 2**64 - 1


def _derive_seed(*parts: int) -> int:
    """A step of SplitMix64 for each."""
    seed = 0
    for part in parts:
        seed = ((seed ^ part) + 0x9E3779B97F4A7C15) & MASK
        seed = ((seed ^ seed >> 30) * 0xBF58476D1CE4E5B9) & MASK
        seed = ((seed ^ seed >> 27) * 0x94D049BB133111EB) & MASK
        seed ^= seed >> 31
    return seed


def hash_batch(header: Any, payload: Any, epoch: int, rank: int, index: int) -> int:
    value = _derive_seed(epoch, rank, index)
    for _, part in parts_of(header, np.asarray(payload)):
        value = xxhash.xxh3_64_intdigest(part, seed=value)
    return value
