"""The pages of the manual that are generated from the protos."""

import subprocess
import sys

from harness import BIN, HUNG, ROOT


def test_the_reference_pages_are_up_to_date(feedbench, tmp_path):
    command = [sys.executable, ROOT / "tools" / "reference.py", tmp_path]
    subprocess.run(command, env={**feedbench.env, "FEEDBENCH_BIN": BIN}, check=True, timeout=HUNG)
    for name in ("option-reference.md", "result-reference.md"):
        committed = (ROOT / "docs" / name).read_text(encoding="utf-8").splitlines()
        generated = (tmp_path / name).read_text(encoding="utf-8").splitlines()
        assert committed == generated, f"docs/{name} is out of date. Run tools/reference.py"
