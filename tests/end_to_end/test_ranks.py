"""Several ranks that one `feedbench` starts."""

import json
import os
import signal

import pytest
from harness import ENDLESS, HUNG, QUICK, after_estimate, eventually, stages, threads, write_folder


def trainers(feedbench, count):
    """Their ids, in the order of the ranks, once all are loading."""

    def find():
        found = [pid for pid, name in feedbench.processes().items() if name == "feedbench-trainer"]
        return len(found) == count and all(threads(pid, "feed") for pid in found) and sorted(found)

    return eventually(find, HUNG)


def test_uneven_steps_cost_what_the_slower_of_two_should(feedbench, images, tmp_path):
    """The larger of two uniform draws lies a sixth of their range above the mean."""
    step = ["--step", "40ms", "--step-deviation", "20ms", "--step-distribution", "uniform"]
    options = ["--data", images, "--mode", "local", "--ranks", 2, "--batch-size", 1, *step]
    timing = ["--device", "none", "--repeats", 3, "--duration", "2s", "--alone-duration", "50ms"]
    feedbench("run", *options, *timing, "--json", "result.json")
    result = json.loads((tmp_path / "result.json").read_text())
    (run,) = result["runs"]
    job = run["job"]
    excess = 2 * 3**0.5 * 20 / 6
    assert job["lost_to_slowest"]["median"] == pytest.approx(excess / (40 + excess), abs=0.08)
    assert run["accelerator_utilization"]["median"] < 0.85
    assert job["ranks"][0]["steps"] == job["ranks"][1]["steps"]
    rates = [rank["samples_per_second"]["median"] for rank in job["ranks"]]
    assert run["samples_per_second"]["median"] == pytest.approx(sum(rates))
    assert "alone_samples_per_second" in stages(run)["decode"]
    again = feedbench.result("run", "result.json", "--duration", "50ms", "--no-isolate")
    assert again["placement"] == result["placement"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is only one core")
@pytest.mark.parametrize("how", [["--ranks", 2], ["--reserve-cores", 1]])
def test_decoders_keep_to_the_cores_that_the_result_records(feedbench, images, how):
    options = ["--data", images, "--mode", "local", "--step", "20ms", "--duration", "2s", *QUICK]
    ranks = 2 if "--ranks" in how else 1
    with feedbench.start("run", *options, *how, "--json", "-") as process:
        pids = trainers(feedbench, ranks)
        bound = [
            {frozenset(os.sched_getaffinity(it)) for it in threads(pid, "decode")} for pid in pids
        ]
        placement = json.loads(process.communicate(timeout=HUNG)[0])["placement"]
    assert bound == [{frozenset(place["cpus"])} for place in placement]
    shares = [cpu for place in placement for cpu in place["cpus"] + place["reserved_cpus"]]
    assert sorted(shares) == sorted(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("blow", "cause"),
    [(signal.SIGKILL, "was killed by signal 9"), (signal.SIGSTOP, "has stopped answering")],
)
def test_a_dead_rank_ends_the_job_and_is_named(feedbench, images, blow, cause):
    options = ["--mode", "local", "--ranks", 3, "--step", "20ms", *ENDLESS, *QUICK]
    with feedbench.start("run", "--data", images, *options, "--rank-timeout", "3s") as process:
        os.kill(trainers(feedbench, 3)[1], blow)
        _, error = process.communicate(timeout=30)
    assert process.returncode == 1
    assert after_estimate(error).startswith("error: local run: rank 1: ")
    assert cause in error


def test_one_ranks_bad_sample_is_the_error_and_not_the_others_loss_of_it(feedbench, tmp_path):
    data = write_folder(tmp_path / "data", 30)
    (data / "class1/0004.jpg").write_bytes(b"")
    error = feedbench("run", "--data", data, "--ranks", 3, "--batch-size", 2, *QUICK, status=1)
    assert "class1/0004.jpg" in error
    assert "lost contact" not in error
