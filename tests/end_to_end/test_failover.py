"""Links break and servers go, in ways that only the C++ client has options for."""

import json

import pytest
from harness import HUNG, QUICK, eventually, metrics

SMALL = ["--batch-size", 4, "--transform", "random_crop(16)", "--mode", "remote", *QUICK]
# Lanes of several windows each.
SHUFFLE = ["--block-bytes", "4kB", "--window-bytes", "12kB", "--read-ahead-bytes", "300kB"]
WORK = ["--epochs", 12, *SMALL, *SHUFFLE]
PACED = ["--step", "5ms"]


@pytest.fixture(params=["image-folder", "webdataset"])
def data(feedbench, request):
    shape = ["--samples", 101, "--size", 24, "--kind", "noise", "--format", request.param]
    feedbench("generate", "--out", "data", *shape)
    return "data"


def undisturbed(feedbench, data):
    return feedbench.runs("run", "--data", data, *WORK, "--mode", "local")["local"]["audit"]


def outcome(run, status=0):
    out, err = run.communicate(timeout=HUNG)
    assert run.returncode == status, err
    return json.loads(out), err


@pytest.mark.parametrize("servers", [1, 2])
def test_resets_and_an_outage_on_the_link(feedbench, data, servers):
    link = ["--link", "rtt=2ms,reset=50ms/300ms,outage=600ms+400ms", "--server-count", servers]
    remote = feedbench.runs("run", "--data", data, *WORK, *PACED, *link)["remote"]
    assert remote["audit"] == undisturbed(feedbench, data)
    assert [effect["fault"]["kind"] for effect in remote["faults"]] == ["reset", "reset", "outage"]
    assert remote["faults"][2]["stall_seconds"] > 0.1
    assert all(server["losses"] >= 1 for server in remote["servers"])


def test_resets_on_the_storage_link(feedbench, aws, images):
    files = [path for path in images.rglob("*") if path.is_file()]
    aws.objects = {f"data/{path.relative_to(images)}": path.read_bytes() for path in files}
    link = ["--storage-link", "rtt=20ms,reset=20ms,every=300ms", "--mode", "local,remote"]
    # So little that reads are in flight until the end, whenever the first reset comes.
    link += ["--read-ahead-bytes", "60kB"]
    runs = feedbench.runs("run", "--data", "s3://bucket/data", *WORK, "--epochs", 4, *link)
    expected = feedbench.runs("run", "--data", "s3://bucket/data", *WORK, "--epochs", 4)["remote"]
    for run in runs.values():
        assert run["audit"] == expected["audit"]
        assert run["reading"]["retries"] > 0
        assert run["faults"][0]["fault"]["storage"]


def test_with_every_server_gone_the_run_ends_and_keeps_what_it_had(feedbench, images):
    with feedbench.serve("--data", images) as first, feedbench.serve("--data", images) as second:
        options = ["--server", f"{first.address},{second.address}", "--server-timeout", "1s"]
        run = feedbench.start("run", *options, *SMALL, *PACED, "--duration", "1h", "--json", "-")
        eventually(lambda: metrics(first)["feedbench_batches_total"] >= 150)
    result, err = outcome(run, status=1)
    assert f"lost the server at {second.address}" in err
    assert "No server came back within 1.00 s" in err
    assert result["partial"]
    (remote,) = result["runs"]
    assert remote["samples_per_second"]["median"] > 0
    assert (remote["audit"]["missing"], remote["audit"]["repeated"]) == (0, 0)


def test_a_nearer_store_earns_its_server_more_of_the_work(feedbench, aws):
    aws.objects = {f"{index:02}.bin": bytes(100) for index in range(50)}
    data = ["--data", "s3://bucket", "--format", "records", "--storage-link"]
    with feedbench.serve(*data, "rtt=20ms") as fast, feedbench.serve(*data, "rtt=400ms") as slow:
        options = ["--batch-size", 1, "--reads-in-flight", 1, "--duration", "2s", *QUICK]
        run = feedbench.runs("run", "--server", f"{slow.address},{fast.address}", *options)[
            "remote"
        ]
    few, many = (server["batches"] for server in run["servers"])
    assert many > 2 * few > 0
