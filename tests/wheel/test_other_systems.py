"""The wheel in build/packages, on systems and with PyTorch releases that take long to fetch."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
KEPT = BUILD / "check-wheel"
RUN = ["run", "--generate", "samples=32", "--batch-size", "4", "--epochs", "1", "--repeats", "1"]
RUN += ["--no-isolate", "--json", "-"]
MODEL = ["--model", "cnn", "--ranks", "2"]
# With no network, not even to other programs on this machine.
OFFLINE = ["unshare", "--net", "--mount", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def call(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def made_once(name, make):
    folder = KEPT / name
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        KEPT.mkdir(exist_ok=True)
        make(folder)
        (folder / "complete").touch()
    return folder


def debian(release):
    return made_once(
        release,
        lambda root: call(
            "debootstrap", "--variant=minbase", "--include=python3-venv", release, root
        ),
    )


def with_torch(version):
    def make(venv):
        call("/usr/bin/python3", "-m", "venv", venv)
        call(
            venv / "bin/pip",
            "install",
            "-q",
            "--no-compile",
            "--no-cache-dir",
            f"torch=={version}.*",
        )

    return made_once(f"torch-{version}", make)


def digests(output):
    return [run["audit"]["digest"] for run in json.loads(output)["runs"]]


@pytest.fixture(scope="module")
def wheel():
    (made,) = BUILD.glob("packages/feedbench-*manylinux*.whl")
    return made


@pytest.fixture(scope="module")
def expected():
    return digests(call(BUILD / "bin/feedbench", *RUN, "--device", "none"))


def assert_trains(output):
    result = json.loads(output)
    local, remote = result["runs"]
    assert result["scenario"]["device"] == "cpu"
    assert local["model"]["losses"] == remote["model"]["losses"] != []


@pytest.mark.parametrize("release", ["bullseye", "trixie"])
def test_it_installs_and_runs_in_debian_without_root_compiler_or_network(release, wheel, expected):
    root = debian(release)
    shutil.rmtree(root / "tmp/user", ignore_errors=True)
    (root / "tmp/user").mkdir()
    (root / "tmp/user").chmod(0o777)
    shutil.copy(wheel, root / "tmp/user")
    (root / "torch").mkdir(exist_ok=True)
    (site,) = with_torch("2.16").glob("lib/*/site-packages")
    mounts = f"mount -t proc proc {root}/proc && mount --rbind /dev {root}/dev"
    mounts += f" && mount --bind {site} {root}/torch"

    def as_a_user(*command, **variables):
        enter = [
            "sh",
            "-c",
            f'{mounts} && exec "$@"',
            "-",
            "chroot",
            "--userspec=65534:65534",
            root,
        ]
        settings = [f"{name}={value}" for name, value in variables.items()]
        return call(
            *OFFLINE,
            *enter,
            "env",
            "-i",
            "HOME=/tmp/user",
            "PATH=/usr/bin:/bin",
            *settings,
            *command,
        )

    assert not (root / "usr/bin/c++").exists()
    as_a_user("python3", "-m", "venv", "/tmp/user/venv")
    as_a_user("/tmp/user/venv/bin/pip", "install", f"/tmp/user/{wheel.name}")
    assert digests(as_a_user("/tmp/user/venv/bin/feedbench", *RUN)) == expected
    # Only PyTorch's C++ libraries are loaded, so it may be one for another Python.
    assert_trains(as_a_user("/tmp/user/venv/bin/feedbench", *RUN, *MODEL, PYTHONPATH="/torch"))


def test_it_runs_unzipped_on_the_oldest_glibc(wheel, expected):
    package = ["-c", "conda-forge", "sysroot_linux-64=2.28"]
    made = made_once("glibc", lambda it: call("micromamba", "create", "-qy", "-p", it, *package))
    (root,) = made.glob("*-conda-linux-gnu/sysroot")
    for folder in ("proc", "dev", "tmp"):
        (root / folder).mkdir(exist_ok=True)
    shutil.copy(next(debian("bullseye").glob("lib/*/libgcc_s.so.1")), root / "lib64")
    call("unzip", "-qo", wheel, "-d", root / "wheel")
    mounts = f'mount -t proc proc {root}/proc && mount --rbind /dev {root}/dev && exec "$@"'
    enter = ["sh", "-c", mounts, "-", "env", "HOME=/tmp", "chroot", root]
    program = "/wheel/feedbench_programs/bin/feedbench"
    assert digests(call(*OFFLINE, *enter, program, *RUN)) == expected


@pytest.mark.parametrize("version", ["2.9", "2.16"])
def test_it_feeds_a_model_with_the_users_torch(version, wheel, tmp_path):
    venv = with_torch(version)
    call(venv / "bin/pip", "install", "-q", "--no-index", "--force-reinstall", wheel)
    env = {**os.environ, "XDG_CACHE_HOME": tmp_path, "CUDA_VISIBLE_DEVICES": ""}
    assert_trains(call(*OFFLINE, venv / "bin/feedbench", *RUN, *MODEL, env=env))
    assert bool(list(tmp_path.glob("feedbench/torch/*.so"))) == (version == "2.9")
    screen = call(*OFFLINE, venv / "bin/feedbench", "doctor", env=env)
    assert f"ok      PyTorch         {version}," in screen
    assert "PyTorch has CUDA" in screen
    assert "NCCL            2." in screen


def test_it_feeds_a_model_with_conda_forges_torch(wheel, tmp_path):
    package = ["-c", "conda-forge", "pytorch-cpu=2.14"]
    conda = made_once("conda", lambda it: call("micromamba", "create", "-qy", "-p", it, *package))
    call("unzip", "-q", wheel, "-d", tmp_path)
    env = {**os.environ, "FEEDBENCH_PYTHON": conda / "bin/python", "XDG_CACHE_HOME": tmp_path}
    program = tmp_path / "feedbench_programs/bin/feedbench"
    assert_trains(call(*OFFLINE, program, *RUN, *MODEL, env=env))
