"""Emulated links, and what sizes itself to them."""

import json

import pytest
from harness import QUICK, STEADY, assert_at_limit, stages

BRIEF = ["--duration", "500ms", "--repeats", 1]


def test_a_rate_limited_link_is_named_and_reports_what_it_delivered(feedbench, images):
    link = ["--link", "rtt=20ms,rate=40Mbit", "--mode", "remote", "--server-count", 2]
    result = feedbench.result("run", "--data", images, "--batch-size", 1, *BRIEF, *STEADY, *link)
    (run,) = result["runs"]
    assert run["bottleneck"] == "network"
    assert "more servers will not help" in result["verdict"]
    assert_at_limit(run["bytes_per_second"], 5e6, rel=0.15)
    carried = run["link"]["bytes_per_second"]
    assert carried["median"] < 5.1e6
    assert carried["high"] > 4e6
    assert run["link"]["round_trip_seconds"]["median"] >= 0.02
    assert run["link"]["cores"] == run["link_emulator_cores"] > 0


@pytest.mark.parametrize(("options", "grows"), [([], True), (["--connections", 1], False)])
def test_connections_grow_until_their_windows_carry_the_load(feedbench, images, options, grows):
    # The step wants 6 MB/s, and a window carries 1.6 MB/s.
    link = ["--link", "rtt=40ms,window=64KiB", "--step", "25ms", "--batch-size", 1]
    arguments = ["--data", images, "--mode", "remote", *QUICK, "--duration", "1s", *link]
    run = feedbench.runs("run", *arguments, *options)["remote"]
    assert (run["connections"] >= 4) == grows
    assert (run["bytes_per_second"]["median"] > 3e6) == grows
    assert run["prefetch"] > run["connections"]


@pytest.mark.parametrize(("options", "grows"), [([], True), (["--reads-in-flight", 64], False)])
def test_reads_in_flight_grow_if_the_stores_delay_limits_the_run(feedbench, aws, options, grows):
    aws.objects = {f"{index:03}.bin": bytes(100) for index in range(400)}
    arguments = ["--data", "s3://bucket", "--format", "records", "--mode", "local", *QUICK]
    distant = ["--storage-link", "rtt=100ms", "--epochs", 3]
    reading = feedbench.runs("run", *arguments, *distant, *options)["local"]["reading"]
    assert (reading["reads_in_flight"] > 64) == grows
    assert reading["first_byte_seconds"]["p50"] >= 0.1


def test_a_servers_own_storage_link_is_labelled_and_must_match(feedbench, aws):
    aws.objects = {f"{index}.bin": bytes(100) for index in range(8)}
    data = ["--data", "s3://bucket", "--format", "records"]
    with feedbench.serve(*data, "--storage-link", "rtt=30ms") as server:
        reading = ["--read-ahead-bytes", "1kB", "--batch-size", 1]
        arguments = ["run", "--server", server.address, *QUICK, *BRIEF, *reading]
        runs = feedbench.runs(*arguments, *data)
        error = feedbench(*arguments, "--storage-link", "rtt=5ms", status=2)
    assert [stages(run)["storage"]["emulated"] for run in runs.values()] == [False, True]
    assert "storage_link" not in runs["local"]
    assert runs["remote"]["storage_link"]["round_trip_seconds"]["median"] >= 0.03
    assert "Start it with that --storage-link too" in error


def test_the_store_alone_can_be_put_at_a_distance(feedbench, aws):
    aws.objects = {"a": bytes(100)}
    options = ["--concurrency", 1, "--storage-link", "rtt=50ms", *BRIEF]
    (run,) = feedbench.result("storage", "--data", "s3://bucket", *options)["runs"]
    assert run["samples_per_second"]["median"] <= 21
    assert run["storage_link"]["round_trip_seconds"]["median"] >= 0.05


def test_a_storage_link_needs_a_bucket(feedbench, images):
    error = feedbench("run", "--data", images, "--storage-link", "same-region", status=2)
    assert "is not in a bucket" in error


def test_a_fault_that_never_came_is_warned_of(feedbench, images):
    result = feedbench.result("run", "--data", images, *QUICK, *BRIEF, "--link", "reset=1h")
    assert "no_faults" in [warning["code"] for warning in result["warnings"]]


def test_net_sweeps_and_its_scenario_runs_again(feedbench, tmp_path):
    sweep = ["--batch-bytes", "100kB", "--chunk-bytes", "10kB,1MB", "--tls", "off,on"]
    result = feedbench.result("net", *sweep, "--duration", "100ms", "--repeats", 1)
    transports = [run["transport"] for run in result["runs"]]
    assert sorted((t["name"], t.get("chunk_bytes", 0), t["tls"]) for t in transports) == [
        *[("grpc", chunk, tls) for chunk in (10_000, 1_000_000) for tls in (False, True)],
        *[("grpc-plain", 0, tls) for tls in (False, True)],
        ("tcp", 0, False),
    ]
    for transport in transports:
        assert transport["message_seconds"]["max"] > 0
        assert transport["cpu_seconds_per_gigabyte"] > 0
        assert transport["limit"] == "host-limited"
        assert [host["busiest_core"] > 0 for host in transport["hosts"]] == [True, True]
    for host in result["hosts"]:
        assert host["network"]["interface"] == "lo"
        assert host["network"]["mtu_bytes"] >= 1280
        assert host["network"]["send_buffer_bytes"] > 0

    (tmp_path / "again.yaml").write_text(json.dumps(result["scenario"]))
    screen = feedbench("net", "again.yaml", "--tls", "off")
    assert [line.split()[0] for line in screen.splitlines()[3:7]] == [
        "grpc",
        "tcp",
        "grpc-plain",
        "grpc",
    ]
    assert max(map(len, screen.splitlines())) <= 100


def test_the_fault_that_ends_a_run_is_reported(feedbench, images, tmp_path):
    link = ["--link", "outage=300ms+1h", "--server-timeout", "500ms", "--json", "result.json"]
    options = ["--mode", "remote", "--batch-size", 4, *QUICK]
    feedbench("run", "--data", images, *options, *link, status=1)
    (fault,) = json.loads((tmp_path / "result.json").read_text())["runs"][0]["faults"]
    assert fault["stall_seconds"] >= 0.4
    assert "recovery_seconds" not in fault


def test_a_raw_session_of_several_connections_outlasts_the_client_timeout(feedbench):
    with feedbench.serve("--raw-tcp-port", 0, "--client-timeout", "1s") as server:
        options = ["--connections", 2, "--batch-bytes", "1kB", "--link", "rtt=10ms"]
        lengths = ["--duration", "1s", "--repeats", 1]
        runs = feedbench.runs("net", "--server", server.address, *options, *lengths)
    assert runs["tcp"]["servers"][0]["losses"] == 0
