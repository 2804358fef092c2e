"""Stored results with figures that are no numbers."""

import itertools
import json

from harness import HUNG, VERSION_1

GPUS = ["--gpus", 16, "--step", "50ms"]
COMMANDS = [
    ["report", "odd.json", "--html", "odd.html", "--csv", "odd.csv", "--markdown", "odd.md"],
    ["compare", "odd.json", VERSION_1],
    ["compare", VERSION_1, "odd.json"],
    ["plan", "odd.json", *GPUS],
    ["plan", VERSION_1, "--baseline", "odd.json", *GPUS],
]


def figures(node):
    """Yields each number's container and key. The last item of a list stands for the others."""
    keys = list(node) if isinstance(node, dict) else range(len(node))[-1:]
    for key in keys:
        if isinstance(node[key], dict | list):
            yield from figures(node[key])
        elif type(node[key]) in (int, float):
            yield node, key


def test_no_figure_aborts_a_command(feedbench, tmp_path):
    stored = json.loads(VERSION_1.read_text())
    # No release since the first has `dropped`.
    places = [(node, key) for node, key in figures(stored) if key != "dropped"]
    assert len(places) > 50
    for (node, key), odd in zip(places, itertools.cycle(["NaN", "Infinity", "-Infinity"])):
        was, node[key] = node[key], odd
        (tmp_path / "odd.json").write_text(json.dumps(stored))
        node[key] = was
        for command in COMMANDS:
            with feedbench.start(*command) as process:
                error = process.communicate(timeout=HUNG)[1]
            # A count that is no number is refused by all.
            refused = (1,) * (isinstance(was, int) or command[0] == "plan")
            opened = {"report": (0,), "compare": (4,), "plan": ()}[command[0]]
            assert process.returncode in (*opened, *refused), (key, command, error)


def test_a_result_whose_loss_overflowed_still_serves(feedbench, tmp_path):
    stored = json.loads(VERSION_1.read_text())
    stored["runs"][0]["model"] = {"losses": [2.3, "Infinity", "NaN"]}
    (tmp_path / "odd.json").write_text(json.dumps(stored))
    for command in COMMANDS:
        threshold = ["--threshold", 0.5] * (command[0] == "compare")
        assert "not a number" not in feedbench(*command, *threshold)
    assert "nowhere" in feedbench("run", "odd.json", "--data", "nowhere", status=1)


def test_a_scenario_that_is_no_number_is_refused(feedbench, tmp_path):
    stored = json.loads(VERSION_1.read_text())
    stored["scenario"]["step_seconds"] = "NaN"
    (tmp_path / "odd.json").write_text(json.dumps(stored))
    assert "'NaN' is not" in feedbench("run", "odd.json", status=2)
