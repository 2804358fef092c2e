"""Away from the build folder."""

import json
import subprocess

import jsonschema
import yaml
from harness import BIN, QUICK, ROOT


def test_an_installed_loader_needs_no_libtorch_and_says_what_a_run_lacks(feedbench, tmp_path):
    install = ["cmake", "--install", BIN.parent, "--prefix", tmp_path / "usr", "--component"]
    subprocess.run([*install, "loader"], check=True, capture_output=True)
    programs = sorted((tmp_path / "usr/bin").iterdir())
    assert [program.name for program in programs] == ["feedbench", "feedbench-server"]
    assert b"torch" not in subprocess.check_output(["ldd", *programs])
    run = ["run", "quick", "--generate", "samples=8", "--epochs", 1, *QUICK]
    assert "Install the trainer component" in feedbench(*run, program=programs[0], status=1)
    subprocess.run([*install, "trainer"], check=True, capture_output=True)
    runs = feedbench.result(*run, "--device", "cpu", program=programs[0])["runs"]
    assert [each["audit"]["delivered"] for each in runs] == [8, 8]
    assert b"torch" not in subprocess.check_output(["ldd", tmp_path / "usr/bin/feedbench-trainer"])


def test_the_schema_takes_every_shipped_scenario_and_refuses_mistakes(feedbench):
    schema = jsonschema.Draft7Validator(json.loads(feedbench("schema")))
    schema.check_schema(schema.schema)
    shipped = [file.read_text() for file in (ROOT / "bench/scenarios").glob("*.yaml")]
    assert shipped
    for text in [*shipped, "link: {rtt: 17ms}\ntls: on\ntransform: [{resize: 256}, flip]"]:
        schema.validate(yaml.safe_load(text))
    for text in ["bach_size: 4", "batch_size: 0", "payload: half", "step: 50", "link: {rt: 1ms}"]:
        assert not schema.is_valid(yaml.safe_load(text)), text
