"""The wire is ordinary gRPC: a stock generated client can read it."""

import importlib
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest
from harness import ROOT


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    """Imports the module that protoc generates for one of our protos, or one of gRPC's."""
    out = tmp_path_factory.mktemp("generated")
    standard = Path("/usr/share/grpc-proto/grpc")
    for root, files in [
        (ROOT, ROOT.glob("protos/*.proto")),
        (standard / "health/v1", ["health.proto"]),
        (standard / "reflection/v1alpha", ["reflection.proto"]),
    ]:
        subprocess.run(["protoc", f"-I{root}", f"--python_out={out}", *files], check=True)
    sys.path.insert(0, str(out))
    return lambda name: importlib.import_module(f"{name}_pb2")


@pytest.fixture
def call(feedbench, images):
    """Sends requests down a stream of a running server, and returns the replies."""
    with feedbench.serve("--data", images) as server:
        channel = grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)])

        def send(method, reply_type, *requests):
            wire = [r if isinstance(r, bytes) else r.SerializeToString() for r in requests]
            replies = channel.stream_stream(method)(iter(wire), timeout=30)
            return [reply_type.FromString(reply) for reply in replies]

        yield send


def test_a_stock_client_reads_the_batches_it_gave_credit_for(feedbench, images, messages, call):
    loader = messages("protos.loader")
    start = loader.LoadRequest(open={"order": {"recipe": {"batch_size": 32}}}, credit=1)
    more = loader.LoadRequest(credit=1)
    session, *replies = call("/feedbench.Loader/Load", loader.LoadReply, start, more)
    assert session.HasField("session")

    batches = []
    for reply in replies:
        if reply.HasField("header"):
            batches.append((reply.header, bytearray()))
        batches[-1][1].extend(reply.chunk)
    assert len(replies) > len(batches) == 2

    expected = dict(zip(("images", "labels"), feedbench.dump(images), strict=False))
    for header, payload in batches:
        assert len(payload) == header.payload_bytes
        assert [tensor.name for tensor in header.tensors] == ["images", "labels"]
        for tensor in header.tensors:
            kind = ("u1", "<f4", "<i8")[tensor.type]
            array = np.ndarray(tensor.shape, kind, payload, tensor.offset)
            assert np.array_equal(array, expected[tensor.name][list(header.sample_ids)])


def test_malformed_requests_are_refused(messages, call):
    loader = messages("protos.loader")
    start = loader.LoadRequest(open={"order": {"recipe": {"batch_size": 1}}})
    for requests in ([b"\xff\xff"], [loader.LoadRequest(credit=1)], [start, b"\xff\xff"]):
        with pytest.raises(grpc.RpcError) as refusal:
            call("/feedbench.Loader/Load", loader.LoadReply, *requests)
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("service", ["", "feedbench.Loader"])
def test_health(messages, call, service):
    health = messages("health")
    request = health.HealthCheckRequest(service=service)
    (reply,) = call("/grpc.health.v1.Health/Check", health.HealthCheckResponse, request)
    assert reply.status == health.HealthCheckResponse.SERVING


def test_reflection(messages, call):
    reflection = messages("reflection")
    services, definition = call(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
        reflection.ServerReflectionResponse,
        reflection.ServerReflectionRequest(list_services=""),
        reflection.ServerReflectionRequest(file_containing_symbol="feedbench.Loader"),
    )
    assert "feedbench.Loader" in [entry.name for entry in services.list_services_response.service]
    assert b"LoadReply" in definition.file_descriptor_response.file_descriptor_proto[0]
