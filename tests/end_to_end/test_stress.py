"""Many clients at once."""

import json
import signal

import pytest
from harness import QUICK, eventually, metrics

SMALL = ["--batch-size", 2, "--transform", "random_crop(16)"]
# One thread takes 20 ms a batch.
SLOW = ["--batch-size", 2, "--transform", "random_crop(16),cpu_time(10ms)", "--workers", 1]


def test_a_closed_loop_finds_the_knee_of_a_link(feedbench, images):
    # Four batches of 12 kB a round trip for each client, and room for 30 a second. Six clients
    # queue over half a second's worth, which keeps the link full while a busy host holds them up.
    link = ["--link", "rtt=200ms,rate=3Mbit", "--batch-size", 1, "--prefetch", 4]
    crowd = ["--transform", "resize([64,64])", "--clients", "1,6,9", "--duration", "2s"]
    # The median of three, so that a host that freezes for a while spoils no point.
    result = feedbench.result("stress", "--data", images, *crowd, *link, "--repeats", 3)
    one, six, nine = (run["stress"] for run in result["runs"])
    assert [point["knee"] for point in (one, six, nine)] == [False, True, False]
    assert nine["batches_per_second"]["median"] == pytest.approx(30, rel=0.2)
    assert nine["latency_seconds"]["p50"] > one["latency_seconds"]["p50"] >= 0.2
    assert nine["slowest_share"]["median"] > 0.7
    assert "No client failed" in result["verdict"]


def test_latency_counts_from_the_scheduled_time(feedbench, images):
    # 200 batches a second are asked of a server that makes 50.
    options = ["--clients", 2, "--arrival-rate", 100, "--prefetch", 1, "--duration", "2s"]
    result = feedbench.result("stress", "--data", images, *SLOW, *options)
    point = result["runs"][0]["stress"]
    assert point["offered_batches_per_second"] == 200
    assert point["batches_per_second"]["median"] < 55
    assert point["latency_seconds"]["max"] > 1.2
    assert "falls behind" in result["verdict"]


def test_an_arrival_rate_is_not_exceeded(feedbench, images):
    options = ["--clients", 3, "--arrival-rate", 10, "--duration", "1s", "--repeats", 3]
    (run,) = feedbench.result("stress", "--data", images, *SMALL, *options)["runs"]
    assert 24 < run["stress"]["batches_per_second"]["median"] < 34


@pytest.mark.parametrize("limit", [["--max-clients", 2], ["--memory-bytes", "9MB"]])
def test_overload_is_refused_and_the_rest_go_on(feedbench, images, limit):
    with feedbench.serve("--data", images, *limit) as server:
        options = ["--server", server.address, "--clients", "2,5", "--duration", "300ms"]
        # Each client claims two batches of 1.6 MB, and read-ahead may grow to 60% of the budget.
        large = ["--batch-size", 2, "--transform", "resize([512,512])", "--prefetch", 1]
        two, five = feedbench.result("stress", *large, *options)["runs"]
        assert server.poll() is None
    assert (two["stress"]["errors"], five["stress"]["errors"]) == (0, 3)
    assert "RESOURCE_EXHAUSTED" in five["stress"]["causes"][0]
    assert five["samples_per_second"]["median"] > 0


def test_a_server_that_froze_is_not_passed_as_healthy(feedbench, images):
    with feedbench.serve("--data", images) as server:
        options = ["--server", server.address, "--clients", 2, "--soak", "3s", "--json", "-"]
        # By the clock and not the CPU, the two clients' 60th batch comes early in the soak.
        stress = feedbench.start("stress", *SMALL, "--throttle", "decode=50", *options)
        eventually(lambda: metrics(server)["feedbench_batches_total"] >= 60)
        server.send_signal(signal.SIGSTOP)
        result = json.loads(stress.communicate(timeout=60)[0])
    assert "lost_server" in [warning["code"] for warning in result["warnings"]]


def test_a_soak_reports_drift_and_what_each_fault_cost(feedbench, images):
    link = ["--link", "stall=1s+1s,reset=2800ms", "--clients", 3, "--soak", "4s"]
    result = feedbench.result("stress", "--data", images, *SLOW, *link)
    (run,) = result["runs"]
    drift = run["stress"]["drift"]
    assert len(drift["points"]) >= 10
    assert {"rate_change", "memory_change"} <= drift.keys()
    assert 1e6 < run["stress"]["resident_bytes"] < run["stress"]["memory_budget_bytes"]
    stall, reset = run["faults"]
    assert stall["stall_seconds"] >= 0.7
    assert reset["fault"]["kind"] == "reset"
    assert (run["stress"]["errors"], run["servers"][0]["losses"]) == (0, 3)
    assert "Over the soak" in result["verdict"]


def test_ranks_on_several_servers_read_shards_about_once(feedbench):
    shape = ["--format", "records", "--record-bytes", "10kB", "--shard-samples", 256]
    feedbench("generate", "--out", "data", *shape, "--samples", 4096)
    data = ["--data", "data", "--record-bytes", "10kB", "--batch-size", 8, "--epochs", 2]
    shuffle = ["--block-bytes", "50kB", "--window-bytes", "200kB"]
    crowd = ["--clients", "1,8", "--server-count", 4]
    one, eight = feedbench.result("stress", *data, *shuffle, *crowd)["runs"]
    assert 1 <= eight["stress"]["reads_per_epoch"] <= 1.1
    assert all(server["batches"] > 0 for server in eight["servers"])
    assert [eight["audit"][key] for key in ("delivered", "missing", "repeated")] == [8192, 0, 0]
    local = feedbench.runs("run", *data, *shuffle, *QUICK, "--mode", "local")["local"]
    assert one["audit"]["digest"] == local["audit"]["digest"]
