"""Load batches from feedbench's servers, and time any loader as feedbench times its own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from feedbench.batch import Batch
from feedbench.errors import LoaderError
from feedbench.feed import normalize
from feedbench.measuring import measure
from feedbench.stats import Stats

if TYPE_CHECKING:
    from feedbench.remote_loader import RemoteLoader

__all__ = ["Batch", "LoaderError", "RemoteLoader", "Stats", "measure", "normalize"]


def __getattr__(name: str) -> Any:
    # A process that only measures another loader is spared gRPC, which that may bring too.
    if name == "RemoteLoader":
        return import_module("feedbench.remote_loader").RemoteLoader
    raise AttributeError(f"module 'feedbench' has no attribute '{name}'")
