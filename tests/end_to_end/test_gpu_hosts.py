"""`doctor`, `gpu-check`, energy and exclusive GPUs, with stand-ins for NVIDIA's libraries."""

import json
import subprocess
import threading
import time

import pytest
from harness import FAKE_NVIDIA, HAS_GPU, QUICK, SANITIZED
from namespaces import attempt

SHORT = ["--batch-size", 2, "--transform", "random_crop(16)", "--duration", "300ms"]


@pytest.fixture
def fake_gpus(feedbench):
    if HAS_GPU:
        pytest.skip("the stand-ins would hide a real driver from libtorch")
    feedbench.env["LD_LIBRARY_PATH"] = str(FAKE_NVIDIA)


def lines_of(output):
    """By their subjects."""
    return {line[8:24].strip(): line for line in output.splitlines() if line[:1].strip()}


def test_doctor_tries_the_data_and_the_server_on_one_screen(feedbench, images):
    with feedbench.serve("--data", images, "--workers", 3) as server:
        out = feedbench("doctor", "--data", images, "--server", server.address)
    lines = lines_of(out)
    assert lines["PyTorch"].startswith("ok")
    assert "image-folder, of which 4 samples loaded" in lines["data"]
    assert "1 server with 3 decode threads" in lines["server"]
    assert "A run can start" in out
    assert len(out.splitlines()) <= 30


def test_doctor_fails_for_what_would_break_a_run(feedbench, tmp_path):
    broken = ["--data", tmp_path / "absent", "--server", feedbench.reserve_address()]
    assert "the lines on data and server" in feedbench("doctor", *broken, status=1)


def test_doctor_asks_no_metadata_service_unless_told_to(feedbench, aws):
    del feedbench.env["AWS_EC2_METADATA_DISABLED"]
    feedbench.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = aws.url
    feedbench("doctor", "--data", "s3://bucket/nothing", status=1)
    assert not [kind for kind, _ in aws.log if kind == "session"]
    feedbench.env["AWS_EC2_METADATA_DISABLED"] = "false"
    feedbench("doctor", "--data", "s3://bucket/nothing", status=1)
    assert [kind for kind, _ in aws.log if kind == "session"]


@pytest.mark.usefixtures("fake_gpus")
def test_doctor_describes_the_driver(feedbench):
    feedbench.env["FAKE_CUDA_MODE"] = "3"
    assert "2 GPUs in exclusive-process mode, for up to CUDA 12.4" in feedbench("doctor")
    assert "the line on driver" in feedbench("doctor", "--ranks", 3, status=1)


def test_gpu_check_rehearses_on_the_cpu_and_writes_one_result(feedbench, images, tmp_path):
    options = ["--device", "cpu", "--data", images, "--model", "cnn", "--repeats", 1, *SHORT]
    assert "rehearsal" in feedbench("gpu-check", *options)
    result = json.loads((tmp_path / "gpu-check.json").read_text())
    tests, feed, _, local, remote, both = result["checks"]
    assert tests["passed"]
    assert [it["target"] for it in (feed, local, remote)] == [0.98, 0.99, 0.99]
    assert not any("passed" in it for it in (feed, local, remote, both))
    rates = [run["samples_per_second"]["median"] for run in result["runs"]]
    assert both["ratio"]["median"] == pytest.approx(rates[1] / rates[0])
    feedbench("report", "gpu-check.json", "--markdown", "a.md")
    assert "bare pinned copy" in (tmp_path / "a.md").read_text()


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_gpu_check_without_a_gpu_says_how_to_rehearse(feedbench):
    assert "--device cpu" in feedbench("gpu-check", status=1)


@pytest.mark.usefixtures("fake_gpus")
@pytest.mark.parametrize(("mode", "most"), [("0", 4), ("3", 2)])
def test_an_exclusive_gpu_has_one_trainer_at_a_time(feedbench, images, mode, most):
    feedbench.env["FAKE_CUDA_MODE"] = mode
    options = ["--data", images, "--ranks", 2, "--repeats", 2, "--no-isolate", *SHORT]
    counts = set()
    with feedbench.start("run", *options) as run:
        while run.poll() is None:
            # By the parent's own list, which is read at one moment.
            children = subprocess.run(
                ["pgrep", "-P", str(run.pid), "-c", "feedbench-train"],
                capture_output=True,
                check=False,
            )
            counts.add(int(children.stdout))
            time.sleep(0.05)
        assert run.returncode == 0, run.stderr.read()
    assert max(counts) == most


def joules_a_second(run, figure):
    return run["trainer"][figure]["median"] * run["samples_per_second"]["median"]


@pytest.mark.usefixtures("fake_gpus")
def test_a_gpus_energy_is_counted_for_each_sample(feedbench, images):
    options = ["--data", images, "--repeats", 1, "--no-isolate", *SHORT, "--duration", "1s"]
    for run in feedbench.result("run", *options)["runs"]:
        assert joules_a_second(run, "gpu_joules_per_sample") == pytest.approx(300, rel=0.5)


def test_the_cpus_energy_is_counted_where_rapl_can_be_read(feedbench, images, tmp_path):
    if SANITIZED or not attempt("unshare --mount true"):
        pytest.skip("no privilege to mount")
    zone = tmp_path / "class/powercap/intel-rapl:0"
    zone.mkdir(parents=True)
    (zone / "name").write_text("package-0\n")
    (zone / "max_energy_range_uj").write_text(f"{10**15}\n")
    within = ["unshare", "--mount", "sh", "-c", 'mount --bind class /sys/class && exec "$@"', "-"]
    run = ["run", "--data", images, *QUICK, *SHORT]
    assert "not measured" in lines_with("CPU energy", feedbench(*run, within=within))

    done = threading.Event()

    def count():
        while not done.wait(0.002):
            (zone / "next").write_text(f"{time.monotonic_ns() // 10}\n")
            (zone / "next").replace(zone / "energy_uj")

    counter = threading.Thread(target=count)
    counter.start()
    try:
        result = feedbench.result(*run, "--duration", "1s", "--repeats", 3, within=within)
    finally:
        done.set()
        counter.join()
    for each in result["runs"]:
        assert joules_a_second(each, "cpu_joules_per_sample") == pytest.approx(100, rel=0.5)
        assert "cpu_joules_per_sample" not in each.get("server", {})


def lines_with(words, output):
    return "\n".join(line for line in output.splitlines() if words in line)
