"""The project's messages, such as `protos.LoadRequest`.

They are made from descriptors, in a pool of their own. Unlike generated modules, that works with
any version of protobuf, and beside a user's own client.
"""

from functools import cache
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


@cache
def _pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    compiled = resources.files("feedbench").joinpath("protos.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


def __getattr__(name: str) -> Any:
    if not name[0].isupper():
        raise AttributeError(name)
    return _message(name)


@cache
def _message(name: str) -> Any:
    descriptor = _pool().FindMessageTypeByName(f"feedbench.{name}")
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(_pool()).GetPrototype(descriptor)
