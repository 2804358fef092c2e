"""The `feedbench` command of a pip installation. The programs lie in this package's folder."""

import os
import sys


def main() -> None:
    # The programs look for PyTorch in that Python's environment.
    os.environ.setdefault("FEEDBENCH_PYTHON", sys.executable)
    program = os.path.join(os.path.dirname(__file__), "bin", "feedbench")
    os.execv(program, [program, *sys.argv[1:]])
