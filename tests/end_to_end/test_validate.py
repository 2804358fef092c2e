"""A few of validate's draws and schedules of faults. A busy machine may miss its targets."""

import json
import signal

from harness import HUNG, VERSION_1, unwrapped

BRIEF = ["--duration", "200ms", "--alone-duration", "50ms"]


def validate(feedbench, *options):
    """Returns the screen and the result, whose verdict the status must agree with."""
    with feedbench.start("validate", *options, "--json", "result.json") as process:
        screen, log = process.communicate(timeout=HUNG)
    assert process.returncode in (0, 3), log
    assert "should take about" in log.splitlines()[0]
    result = json.loads((feedbench.home / "result.json").read_text())
    assert result["verdict"].endswith("Every target is met.") == (process.returncode == 0)
    return screen, result


def test_draws_on_given_data_name_their_planted_causes(feedbench, images):
    options = ["--data", images, "--mode", "local", "--batch-size", 4, *BRIEF]
    screen, result = validate(feedbench, *options, "--only-draws", "2,7,8", "--html", "page.html")
    draws = result["validation"]["draws"]
    assert [draw["planted"] for draw in draws] == ["storage", "step", "decode"]
    assert [run["name"] for run in result["runs"]] == ["draw 2", "draw 7", "draw 8"]
    for draw, run in zip(draws, result["runs"], strict=True):
        assert "failure" not in draw
        assert "batch_size=4" in run["settings"]
        assert not draw["planted_binds"] or draw["planted"] in draw["bottlenecks"]
        assert draw["predicted_samples_per_second"] <= 1.01 * draw["planted_samples_per_second"]
    assert any(draw["planted_binds"] for draw in draws)
    assert "at the 95th percentile" in unwrapped(screen)
    assert "<h2>Draws" in (feedbench.home / "page.html").read_text()
    assert not list((feedbench.home / ".cache/feedbench").glob("generated-*"))


def test_a_draw_reads_its_generated_set_from_the_store_on_loopback(feedbench):
    feedbench.env["http_proxy"] = f"http://{feedbench.reserve_address()}"
    _, result = validate(feedbench, "--only-draws", 4, *BRIEF)
    (draw,), (run,) = result["validation"]["draws"], result["runs"]
    assert (draw["data"], draw["store"]) == ("1kB-files", "prompt")
    assert "failure" not in draw
    assert {"server_count=2", "storage_link.rtt=31ms", "link.rtt=258ms"} <= set(run["settings"])
    assert run["reading"]["first_byte_seconds"]["p50"] > 0.02
    assert result["validation"]["fault_schedules"] == []


def test_faults_strike_and_leave_the_digest_as_it_was(feedbench):
    screen, result = validate(feedbench, "--fault-schedules", 8)
    digests = {run["name"]: run["audit"]["digest"] for run in result["runs"]}
    schedules = result["validation"]["fault_schedules"]
    assert [schedule["number"] for schedule in schedules] == list(range(1, 9))
    for schedule in schedules:
        assert schedule["outcome"] == "same digest", schedule
        assert schedule["digest"] == digests[schedule["data"]]
    for count in ("faults_struck", "server_losses", "store_retries"):
        assert sum(schedule[count] for schedule in schedules) > 0
    assert "same digest" in screen
    feedbench("report", "result.json", "--markdown", "result.md", "--csv", "result.csv")
    assert "| same digest | 8 |" in (feedbench.home / "result.md").read_text()

    _, again = validate(feedbench, "--only-schedules", 5)
    assert again["validation"]["fault_schedules"][0]["settings"] == schedules[4]["settings"]


def test_an_interrupt_keeps_the_finished_draws(feedbench, images):
    options = ["--data", images, "--mode", "local", *BRIEF, "--draws", 500, "--json", "-"]
    with feedbench.start("validate", *options) as process:
        lines = [process.stderr.readline() for _ in range(2)]
        while not lines[-1].startswith("run 2 of 500"):
            lines.append(process.stderr.readline())
            assert lines[-1]
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=HUNG)[0])
    assert lines[1] == "run 1 of 500: draw 1\n"
    assert (process.returncode, result["partial"]) == (1, True)
    assert result["validation"]["draws"][0]["number"] == 1


def test_what_validate_draws_cannot_be_given(feedbench):
    assert "chooses prefetch itself" in feedbench("validate", "--prefetch", 4, status=2)
    nothing = ["--draws", 0, "--fault-schedules", 0]
    assert "nothing to check" in feedbench("validate", *nothing, status=2)
    assert "missing" in feedbench("validate", "--data", "missing", status=1)


def test_a_result_of_fixed_configurations_still_renders(feedbench):
    result = json.loads(VERSION_1.read_text()) | {"command": "validate", "predicted": True}
    for run in result["runs"]:
        run["prediction"] = {"measured_samples_per_second": {"median": 99}, "error": 0.012}
    (feedbench.home / "old.json").write_text(json.dumps(result))
    feedbench("report", "old.json", "--html", "old.html", "--markdown", "old.md")
    for name in ("old.html", "old.md"):
        assert "+1.2%" in (feedbench.home / name).read_text()
