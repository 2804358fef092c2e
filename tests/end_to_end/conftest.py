import contextlib
import os
import signal

import pytest
from harness import Feedbench, write_folder


@pytest.fixture
def feedbench(tmp_path):
    """Fails any test that leaves a process behind."""
    runner = Feedbench(tmp_path)
    yield runner
    left = runner.processes()
    for pid in left:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert left == {}


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """101 small images that cost next to nothing to load."""
    return write_folder(tmp_path_factory.mktemp("images"), 101)
