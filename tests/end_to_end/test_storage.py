"""The page cache, and the store alone."""

import os
import subprocess

import pytest
from harness import QUICK, ROOT, unwrapped

BRIEF = ["--duration", "100ms", "--repeats", 2]


@pytest.fixture(params=[[], ["--shard-samples", 16]], ids=["files", "shards"])
def on_disk(request, feedbench, disk):
    """The options that read 64 records from a block device."""
    size = ["--record-bytes", "100kB"]
    feedbench(
        "generate", "--out", disk, "--format", "records", "--samples", 64, *size, *request.param
    )
    return ["--data", disk, *(size if request.param else [])]


def readings(feedbench, *options):
    runs = feedbench.runs(
        "run", "--epochs", 3, "--batch-size", 8, "--read-ahead-bytes", 1, *QUICK, *options
    )
    assert len({run["audit"]["digest"] for run in runs.values()}) == 1
    return [run["reading"] for run in runs.values()]


def test_cold_stays_cold_in_every_epoch_and_warm_is_warm_from_the_start(feedbench, on_disk):
    for reading in readings(feedbench, *on_disk, "--cache", "cold"):
        assert reading["resident_share"]["high"] < 0.05
        assert reading["cache_state"] == "cold"
        assert reading["device_bytes"] == pytest.approx(3 * 6.4e6, rel=0.2)
        assert reading["data_over_memory"] == pytest.approx(
            6.4e6 / os.sysconf("SC_PHYS_PAGES") / os.sysconf("SC_PAGESIZE")
        )
    for reading in readings(feedbench, *on_disk, "--cache", "warm"):
        assert (reading["resident_share"]["low"], reading["cache_state"]) == (1, "warm")


def test_direct_io_passes_a_warm_cache_by_and_gives_the_same_bytes(feedbench, on_disk):
    assert (
        feedbench.arrays(*on_disk[1:], "--direct-io")["records"]
        == feedbench.arrays(*on_disk[1:])["records"]
    ).all()
    for reading in readings(feedbench, *on_disk, "--direct-io"):
        assert (reading["resident_share"]["low"], reading["cache_state"]) == (1, "cold")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_a_user_who_may_only_read_the_files_sees_and_empties_the_cache(feedbench, disk):
    feedbench(
        "generate", "--out", disk, "--format", "records", "--samples", 64, "--record-bytes", "1MB"
    )
    os.sync()
    disk.chmod(0o755)
    if subprocess.run(["test", "-x", ROOT / "tools/run"], user=65534, check=False).returncode:
        pytest.skip("another user cannot reach the build")
    options = [
        "--data",
        disk,
        "--concurrency",
        1,
        "--read-bytes",
        "1MB",
        "--duration",
        "10ms",
        "--repeats",
        1,
    ]
    for cache, share in ([], 1), (["--cache", "cold"], 0):
        (run,) = feedbench.result("storage", *options, *cache, user=65534, cwd="/")["runs"]
        assert run["reading"]["resident_share"]["median"] == pytest.approx(share, abs=0.04)


def test_a_cache_that_is_out_of_reach_is_refused(feedbench, images):
    assert "out of reach" in feedbench("run", "--data", "s3://bucket", "--cache", "cold", status=2)
    with feedbench.serve("--data", images) as server:
        error = feedbench("run", "--server", server.address, "--cache", "cold", status=2)
    assert "Start it with --cache cold" in error


def test_storage_sweeps_sizes_and_concurrency(feedbench):
    feedbench(
        "generate", "--out", "data", "--format", "records", "--samples", 4, "--record-bytes", "1MB"
    )
    options = ["--data", "data", "--concurrency", "4,1", "--read-bytes", "10kB,2MB", *BRIEF]
    runs = feedbench.result("storage", *options)["runs"]
    assert [(run["point"]["read_bytes"], run["point"]["concurrency"]) for run in runs] == [
        (10_000, 1),
        (10_000, 4),
        (2_000_000, 1),
        (2_000_000, 4),
    ]
    sizes = [
        run["bytes_per_second"]["median"] / run["samples_per_second"]["median"] for run in runs
    ]
    assert sizes == pytest.approx([1e4, 1e4, 1e6, 1e6])
    assert "in flight" in unwrapped(feedbench("storage", *options))


def test_storage_finds_where_a_bucket_with_four_lanes_saturates(feedbench, aws):
    aws.objects = {"a": bytes(1000)}
    aws.serve_at_once(4, seconds=0.05)
    options = ["--concurrency", "1,4,16", "--duration", "800ms", "--repeats", 1]
    result = feedbench.result("storage", "--data", "s3://bucket", *options)
    for run, most in zip(result["runs"], [20, 80, 80], strict=True):
        assert most / 2 < run["samples_per_second"]["median"] < most * 1.1
        assert run["reading"]["first_byte_seconds"]["p50"] > 0.049
    assert not result["runs"][0]["point"]["saturates"]
