"""What sizes itself, far from where it starts. Rates are left to `feedbench validate`."""

import gzip
import itertools
import re

import pytest
from harness import QUICK, stages, unwrapped
from shards import tar

MIB = 1 << 20
BUCKET = ["run", "--data", "s3://bucket", "--mode", "local", *QUICK]


def records(aws, count, size):
    aws.objects = dict.fromkeys((f"{index:04}.bin" for index in range(count)), bytes(size))
    aws.etag = lambda _: '"same"'
    return [*BUCKET, "--format", "records"]


def far(milliseconds):
    return ["--storage-link", f"rtt={milliseconds}ms", "--duration", "500ms"]


def test_large_records_from_far_away_are_read_many_at_a_time(feedbench, aws):
    run = [*records(aws, 8, 40_000_000), "--batch-size", 1, *far(300), "--step", "200ms"]
    local = feedbench.runs(*run)["local"]
    assert local["reading"]["read_ahead_bytes"] > 3 * 40e6


def test_large_records_on_a_cold_disk_are_not_read_one_at_a_time(feedbench, disk):
    made = ["--format", "records", "--record-bytes", "40MB", "--samples", 6]
    feedbench("generate", "--out", disk / "data", *made)
    run = ["run", "--data", disk / "data", "--cache", "cold", "--batch-size", 1, "--mode", "local"]
    local = feedbench.runs(*run, "--duration", "500ms", *QUICK)["local"]
    assert local["reading"]["read_ahead_bytes"] > 2 * 40e6


def test_large_batches_from_far_away_are_read_several_ahead(feedbench, aws):
    local = feedbench.runs(*records(aws, 512, 110_000), "--batch-size", 256, *far(100))["local"]
    assert local["reading"]["read_ahead_bytes"] > 64 * MIB
    assert local["reading"]["reads_in_flight"] > 64


def test_plain_shards_from_far_away_are_read_further_ahead(feedbench, aws):
    run = [*records(aws, 8, 32 * MIB), "--record-bytes", "128KiB", *far(150), "--step", "20ms"]
    assert feedbench.runs(*run)["local"]["reading"]["read_ahead_bytes"] > 64 * MIB


def test_gzipped_shards_from_far_away_are_fetched_several_at_a_time(feedbench, aws):
    shard = gzip.compress(tar([(f"{index:03}.jpg", bytes(200_000)) for index in range(100)]))
    aws.objects = {f"{index:02}.tar.gz": shard for index in range(16)}
    run = ["stress", "--data", "s3://bucket", "--payload", "encoded", "--clients", 1, *far(400)]
    (measured,) = feedbench.result(*run, "--batch-size", 8, "--duration", "4s")["runs"]
    assert measured["reading"]["read_ahead_bytes"] > 4 * 20e6


def test_small_shards_from_far_away_are_read_more_than_64_at_a_time(feedbench, aws):
    run = [*records(aws, 400, 10_000), "--record-bytes", 1000, *far(300)]
    assert feedbench.runs(*run)["local"]["reading"]["reads_in_flight"] > 64


def test_a_few_fast_replies_do_not_hold_the_reads_down(feedbench, aws):
    aws.delays = itertools.cycle([0.008] + 49 * [0.4])
    local = feedbench.runs(*records(aws, 400, 100), "--duration", "500ms")["local"]
    assert local["reading"]["reads_in_flight"] > 128


def test_a_large_batch_from_far_away_takes_many_connections(feedbench, images):
    run = ["run", "--data", images, "--payload", "float32", "--batch-size", 101, "--epochs", 4]
    local, remote = feedbench.result(*run, "--link", "rtt=200ms", *QUICK)["runs"]
    assert remote["connections"] >= 15
    assert remote["audit"]["digest"] == local["audit"]["digest"]


@pytest.mark.parametrize(
    ("bottleneck", "option", "given"),
    [("reads_in_flight", "reads_in_flight", 2), ("read_ahead", "read_ahead_bytes", 1)],
)
def test_a_setting_that_holds_reading_back_is_named(feedbench, aws, bottleneck, option, given):
    run = [*records(aws, 64, 100), "--batch-size", 2, *far(100), "--step", "5ms", "--isolate"]
    flag = "--" + option.replace("_", "-")
    result = feedbench.result(*run, flag, given, "--alone-duration", "100ms")
    (local,) = result["runs"]
    assert local["bottleneck"] == bottleneck
    advised = re.search(rf"The hardware could do more\. Try {flag} (\w+)", result["verdict"])[1]
    slow = local["samples_per_second"]["median"]
    assert stages(local)["storage"]["alone_samples_per_second"]["median"] > 2 * slow
    after = feedbench.runs(*run[:-1], flag, advised)["local"]
    assert after["samples_per_second"]["median"] > 2 * slow


def test_too_few_connections_are_named(feedbench, images):
    run = ["run", "--data", images, "--mode", "remote", "--batch-size", 1, "--duration", "500ms"]
    slow = ["--link", "rtt=100ms,window=100kB", "--connections", 1]
    screen = unwrapped(feedbench(*run, *slow, *QUICK))
    assert "Having only 1 connection limits the remote run" in screen
    assert "Try --connections 8" in screen


def test_a_servers_budget_bounds_the_read_ahead_and_is_named(feedbench, aws):
    records(aws, 64, 1_000_000)
    data = ["--data", "s3://bucket", "--format", "records", "--storage-link", "rtt=300ms"]
    with feedbench.serve(*data, "--memory-bytes", "20MB") as server:
        run = ["run", "--server", server.address, "--batch-size", 1, "--duration", "1s", *QUICK]
        result = feedbench.result(*run)
    (remote,) = result["runs"]
    assert remote["reading"]["read_ahead_bytes"] < 20e6
    assert remote["bottleneck"] == "read_ahead"
    assert "the memory budget has no room" in result["verdict"]


def test_bytes_read_before_the_clock_do_not_flatter_the_first_pass(feedbench, aws):
    run = [*records(aws, 4, 500_000), "--record-bytes", 10_000, "--batch-size", 4, "--epochs", 1]
    local = feedbench.runs(*run, "--storage-link", "rate=1.15MB/s")["local"]
    assert local["reading"]["first_pass_samples_per_second"] < 115 * 1.1
    assert local["samples_per_second"]["median"] < 115 * 1.1


def test_a_long_step_is_measured_twice_and_no_more(feedbench, images):
    run = ["run", "--data", images, "--mode", "local", "--step", "3s", "--duration", "100ms"]
    result = feedbench.result(*run, *QUICK)
    assert result["runs"][0]["measured_steps"] == 2
    assert result["runs"][0]["audit"]["delivered"] <= 2 * 101


@pytest.mark.parametrize(
    "slow",
    [
        ["run", "--link", "rtt=1s"],
        ["run", "--link", "rate=10Mbit"],
        ["run", "--link", "home-broadband"],
        ["run", "--step", "3s"],
        ["storage", "--storage-link", "rtt=200ms"],
    ],
)
def test_the_time_that_a_slow_command_takes_is_stated_first(feedbench, aws, images, slow):
    records(aws, 8, 100)
    data = ["--data", "s3://bucket" if slow[0] == "storage" else images]
    with feedbench.start(*slow, *data, "--duration", "2s") as command:
        line = command.stderr.readline()
        command.terminate()
        command.communicate()
    count, unit = re.fullmatch(r"measuring should take about (\d+) (s|min)\n", line).groups()
    assert 25 < int(count) * (60 if unit == "min" else 1) < 240


def test_a_servers_threads_do_not_grow_with_its_clients(feedbench, images):
    run = ["stress", "--data", images, "--batch-size", 1, "--transform", "random_crop(16)"]
    few, many = feedbench.result(*run, "--clients", "20,200", "--duration", "300ms")["runs"]
    assert many["stress"]["errors"] == 0
    assert many["stress"]["server_threads"] < few["stress"]["server_threads"] + 90
