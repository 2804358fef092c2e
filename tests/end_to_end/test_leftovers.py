"""Writing that cannot finish says why, and leaves nothing that passes for whole."""

import resource
import signal
import time

import pytest
from harness import HUNG, VERSION_1

# Records of about 20 kB, of which only the largest few pass 30 kB.
RECORDS = "format=records,record_bytes=20kB,spread=0.25,samples=400"
GENERATE = ["generate", *(f"--{it}".replace("_", "-") for it in RECORDS.split(","))]
MANY = ["generate", "--samples", 200_000, "--size", "64x64", "--kind", "noise"]


def size_limit(most):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_file_size_limit_gives_a_message_and_keeps_the_earlier_file(feedbench, tmp_path):
    (tmp_path / "page.html").write_text("earlier")
    error = feedbench("report", VERSION_1, "--html", "page.html", status=1, **size_limit(1000))
    assert "page.html: File too large" in error
    assert "ulimit -f" in error
    assert names(tmp_path) == ["page.html"]
    assert (tmp_path / "page.html").read_text() == "earlier"


@pytest.mark.parametrize("command", ["certs", "dump"])
def test_a_folder_of_outputs_is_left_empty(feedbench, images, tmp_path, command):
    data = ["--data", images] * (command == "dump")
    error = feedbench(command, *data, "--out", "out", status=1, **size_limit(200))
    assert "File too large" in error
    assert list(tmp_path.glob("out/*")) == []


@pytest.mark.parametrize("exists", [False, True])
def test_generate_deletes_its_part_of_a_set_when_a_write_fails(feedbench, tmp_path, exists):
    if exists:
        (tmp_path / "set").mkdir()
    assert "File too large" in feedbench(*GENERATE, "--out", "set", status=1, **size_limit(30_000))
    assert [path.name for path in tmp_path.rglob("*")] == ["set"] * exists
    feedbench(*GENERATE, "--out", "set")
    assert (names(tmp_path), len(names(tmp_path / "set"))) == (["set"], 400)


def test_a_cached_set_that_failed_is_generated_again(feedbench, tmp_path):
    dump = ["dump", "--generate", RECORDS, "--out", "out"]
    assert "File too large" in feedbench(*dump, status=1, **size_limit(30_000))
    assert names(tmp_path / ".cache/feedbench") == []
    assert "wrote 400 samples" in feedbench(*dump)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_set_that_was_stopped_is_no_dataset(feedbench, tmp_path, stop):
    with feedbench.start(*MANY, "--out", "set") as process:
        while process.poll() is None and not any(tmp_path.rglob("*.jpg")):
            time.sleep(0.01)
        process.send_signal(stop)
        process.communicate(timeout=HUNG)
    assert process.returncode == (-stop if stop == signal.SIGKILL else 1)
    assert names(tmp_path) == ["set"] * (stop == signal.SIGKILL)
    feedbench("inspect", "--data", "set", status=1)


def test_an_interrupted_set_is_deleted_from_a_real_bucket(feedbench, minio):
    def exists():
        with feedbench.start("inspect", "--data", minio, "--max-samples", 1) as inspect:
            inspect.communicate(timeout=HUNG)
        return inspect.returncode == 0

    with feedbench.start(*MANY, "--out", minio) as process:
        while process.poll() is None and not exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=HUNG)[1].endswith("error: interrupted\n")
    assert "it is empty" in feedbench("inspect", "--data", minio, status=1)


def test_a_full_bucket_is_emptied_again_or_the_error_says_that_it_was_not(feedbench, aws):
    aws.objects, aws.room = {"other/kept": b"x"}, 30
    assert "507" in feedbench(*GENERATE, "--out", "s3://bucket/set", status=1)
    assert list(aws.objects) == ["other/kept"]
    aws.deletes = False
    error = feedbench(*GENERATE, "--out", "s3://bucket/set", status=1)
    assert "Part of the set is left in s3://bucket/set" in error
