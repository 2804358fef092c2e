"""Away from the build folder."""

import json
import shutil
import subprocess

import jsonschema
import pytest
import yaml
from harness import BIN, QUICK, ROOT


def test_an_installed_loader_needs_no_libtorch_and_says_what_a_run_lacks(feedbench, tmp_path):
    install = ["cmake", "--install", BIN.parent, "--prefix", tmp_path / "usr", "--component"]
    subprocess.run([*install, "loader"], check=True, capture_output=True)
    programs = sorted((tmp_path / "usr/bin").iterdir())
    assert [program.name for program in programs] == ["feedbench", "feedbench-server"]
    assert b"torch" not in subprocess.check_output(["ldd", *programs])
    run = ["run", "quick", "--generate", "samples=8", "--epochs", 1, *QUICK]
    assert "Install the package feedbench-trainer" in feedbench(*run, program=programs[0], status=1)
    subprocess.run([*install, "trainer"], check=True, capture_output=True)
    runs = feedbench.result(*run, "--device", "cpu", program=programs[0])["runs"]
    assert [each["audit"]["delivered"] for each in runs] == [8, 8]

    shutil.rmtree(tmp_path / "usr/lib/feedbench")
    assert b"torch" not in subprocess.check_output(["ldd", tmp_path / "usr/bin/feedbench-trainer"])
    feedbench(*run, program=programs[0])
    error = feedbench(*run, "--device", "cpu", program=programs[0], status=1)
    assert "cannot load libtorch" in error


def test_the_archive_runs_wherever_it_is_moved_on_its_own_libraries(feedbench, images, tmp_path):
    if "FEEDBENCH_TORCH:PATH=/" in (BIN.parent / "CMakeCache.txt").read_text():
        pytest.skip("it would copy a wheel's gigabytes")
    subprocess.run([ROOT / "tools/archive", BIN.parent, tmp_path / "made"], check=True)
    moved = (tmp_path / "made").rename(tmp_path / "another place")
    feedbench.env["LD_DEBUG"], feedbench.env["LD_DEBUG_OUTPUT"] = "libs", str(tmp_path / "loaded")
    options = ["--data", images, "--epochs", 1, *QUICK, "--device", "cpu"]
    runs = feedbench.result("run", *options, program=moved / "bin/feedbench")["runs"]
    assert [each["audit"]["delivered"] for each in runs] == [101, 101]
    logs = [log.read_text() for log in tmp_path.glob("loaded.*")]
    ours = [log.partition(f"{moved}/libexec")[2] for log in logs if f"{moved}/libexec" in log]
    assert len(ours) == 4
    started = {line.partition("calling init: ")[2] for log in ours for line in log.splitlines()}
    assert {path for path in started if path and not path.startswith(str(moved))} == set()
    shutil.rmtree(moved)


def test_the_schema_takes_every_shipped_scenario_and_refuses_mistakes(feedbench):
    schema = jsonschema.Draft7Validator(json.loads(feedbench("schema")))
    schema.check_schema(schema.schema)
    shipped = [file.read_text() for file in (ROOT / "bench/scenarios").glob("*.yaml")]
    for text in [*shipped, "link: {rtt: 17ms}\ntls: on\ntransform: [{resize: 256}, flip]"]:
        schema.validate(yaml.safe_load(text))
    for text in ["bach_size: 4", "batch_size: 0", "payload: half", "step: 50", "link: {rt: 1ms}"]:
        assert not schema.is_valid(yaml.safe_load(text)), text
