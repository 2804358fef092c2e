"""Jobs whose ranks something else starts."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import yaml
from harness import (
    ENDLESS,
    HUNG,
    QUICK,
    ROOT,
    STEADY,
    after_estimate,
    assert_at_limit,
    eventually,
    write_folder,
)
from namespaces import TRAINER

EPOCHS = ["--epochs", 2, "--batch-size", 4, "--step", "1ms", *QUICK]
LASTING = ["--mode", "local", "--step", "20ms", *ENDLESS, "--rank-timeout", "3s", *QUICK]


def free_port():
    """With the next one, for torchrun. They lie below the ports that the kernel hands out.

    A job binds them only later, so an abstract socket keeps them from every other test process.
    """
    for port in range(10_000, 20_000, 2):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            claim = stack.enter_context(socket.socket(socket.AF_UNIX))
            claim.bind(f"\0feedbench-test-port-{port}")
            for each in (port, port + 1):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", each))
            claim.detach()  # It lasts as long as this process.
            return port
    raise AssertionError("no free port")


def mpirun(ranks):
    on_loopback = ["--mca", "oob_tcp_if_include", "lo"]
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", *on_loopback, "-n"]
    trial = subprocess.run([*command, "1", "true"], capture_output=True, text=True)
    if "No network interfaces were found" in trial.stderr:
        pytest.skip("Open MPI 5 keeps to loopback only on a host that has no other interface")
    return [*command, str(ranks)]


def torchrun(ranks):
    # Under Python 3.11, Debian's starts only if it is told to redirect some rank, real or not.
    quirk = ["--redirects", "9:1", "--tee", "9:1"]
    place = ["--master_addr", "127.0.0.1", "--master_port", str(free_port())]
    command = ["/usr/bin/torchrun", "--no_python", *quirk, *place, "--nproc_per_node"]
    trial = subprocess.run([*command, "1", "true"], capture_output=True, text=True)
    if "without libuv" in trial.stderr:
        pytest.skip("this torchrun wants libuv, which its PyTorch was built without")
    return [*command, str(ranks)]


@contextlib.contextmanager
def by_hand(feedbench, commands, ranks=None, within=None, host="127.0.0.1"):
    """Starts a rank for each command, with the variables that Kubernetes or a script would set."""
    job = [
        f"WORLD_SIZE={ranks or len(commands)}",
        f"MASTER_ADDR={host}",
        f"MASTER_PORT={free_port()}",
    ]
    with contextlib.ExitStack() as stack:
        processes = []
        for rank, command in enumerate(commands):
            entry = [*(within[rank] if within else []), "env", f"RANK={rank}", *job]
            processes.append(stack.enter_context(feedbench.start(*command, within=entry)))
            stack.callback(processes[-1].kill)
        yield processes
    eventually(lambda: not feedbench.processes())


def result_of(processes):
    """Rank 0's, if the others said nothing."""
    (out, error), *others = (process.communicate(timeout=HUNG) for process in processes)
    assert [process.returncode for process in processes] == [0] * len(processes), error
    assert others == [("", "")] * len(others)
    return json.loads(out)


def errors_of(processes, status=1, timeout=HUNG):
    errors = [process.communicate(timeout=timeout)[1] for process in processes]
    assert [process.returncode for process in processes] == [status] * len(processes), errors
    return errors


@pytest.mark.parametrize("launcher", [mpirun, torchrun])
def test_a_launched_job_delivers_what_ranks_of_one_process_do(feedbench, images, launcher):
    options = ["run", "--data", images, *EPOCHS]
    own = feedbench.runs(*options, "--ranks", 3, "--mode", "local")["local"]
    result = feedbench.result(*options, within=launcher(3))
    assert (result["launcher"], result["scenario"]["ranks"]) == (launcher.__name__, 3)
    assert [place["local_rank"] for place in result["placement"]] == [0, 1, 2]
    assert [run["audit"] for run in result["runs"]] == [own["audit"]] * 2


def test_a_missed_threshold_is_the_launchers_status(feedbench, images):
    options = ["--mode", "local", "--step", "1ms", "--throttle", "decode=50", "--batch-size", 1]
    options += ["--duration", "300ms", "--min-utilization", 0.9, *QUICK]
    error = feedbench("run", "--data", images, *options, within=mpirun(2), status=3)
    assert error.count("because of decoding (emulated)") == 1


def test_a_slow_rank_is_named_and_so_is_its_stage(feedbench, images):
    run = ["run", "--data", images, "--mode", "local", "--batch-size", 1, "--step", "5ms", *STEADY]
    run += ["--duration", "1s", "--json", "-"]
    with by_hand(feedbench, [run, [*run, "--throttle", "storage=20"], run]) as processes:
        (local,) = result_of(processes)["runs"]
    assert (local["job"]["slowest_rank"], local["bottleneck"]) == (1, "storage")
    assert_at_limit(local["samples_per_second"], 3 * 20, rel=0.1)
    assert local["job"]["lost_to_slowest"]["median"] > 0.4


def test_storage_runs_as_many_clients(feedbench, images):
    options = ["--data", images, "--concurrency", "1,2", "--duration", "100ms", "--repeats", 1]
    result = feedbench.result("storage", *options, within=mpirun(2))
    assert "in each of 2 ranks" in result["verdict"]
    for run in result["runs"]:
        rates = [client["bytes_per_second"]["median"] for client in run["job"]["ranks"]]
        assert min(rates) > 0
        assert run["bytes_per_second"]["median"] == pytest.approx(sum(rates))


def test_net_measures_clients_on_two_hosts_at_once(feedbench, hosts):
    """Rank 0 lies beside the server, and rank 1 behind the limit."""
    with feedbench.serve(
        "--listen", f"{hosts.server}:0", "--insecure", within=hosts.enter[0]
    ) as server:
        net = ["net", "--server", server.address, "--batch-size", 1, "--duration", "1s"]
        net += ["--repeats", 1, "--json", "-"]
        with by_hand(feedbench, [net] * 2, within=hosts.enter, host=hosts.server) as processes:
            result = result_of(processes)
            server.kill()
    for run in result["runs"]:
        near, far = (client["bytes_per_second"]["median"] for client in run["job"]["ranks"])
        assert far < 1.1 * hosts.limit < near


def test_ranks_on_two_hosts_train_one_model(feedbench, images, hosts):
    run = ["run", "--data", images, "--mode", "local", "--model", "cnn", "--device", "cpu"]
    run += ["--transform", "center_crop(32)", "--epochs", 2, "--batch-size", 16, "--repeats", 1]
    run += ["--no-isolate"]
    own = feedbench.runs(*run, "--ranks", 2)["local"]
    with by_hand(
        feedbench, [[*run, "--json", "-"]] * 2, within=hosts.enter, host=hosts.server
    ) as processes:
        (apart,) = result_of(processes)["runs"]
    assert apart["model"]["weights_digest"] == own["model"]["weights_digest"]


@pytest.mark.parametrize(
    ("victim", "blow", "cause"),
    [
        (2, signal.SIGKILL, "has died"),
        (0, signal.SIGKILL, "has died"),
        (1, signal.SIGSTOP, "has been silent for 3"),
        (1, signal.SIGINT, "interrupted"),
    ],
)
def test_every_other_rank_names_the_one_that_was_lost(feedbench, images, victim, blow, cause):
    with by_hand(feedbench, [["run", "--data", images, *LASTING]] * 3) as processes:
        feedbench.await_thread("feedbench-trainer", "feed")
        processes[victim].send_signal(blow)
        errors = errors_of(processes[:victim] + processes[victim + 1 :], timeout=60)
    for error in errors:
        assert after_estimate(error).startswith(f"error: rank {victim} ")
        assert cause in error


def test_a_rank_that_goes_without_a_word_is_named_within_seconds(feedbench, images):
    run = ["run", "--data", images, *LASTING, "--rank-timeout", "100s"]
    with by_hand(feedbench, [run] * 3, within=[["setsid"]] * 3) as processes:
        feedbench.await_thread("feedbench-trainer", "feed")
        os.killpg(processes[2].pid, signal.SIGKILL)
        for error in errors_of(processes[:2], timeout=60):
            assert after_estimate(error).startswith("error: rank 2 ")


def own_ends(within, *state):
    """The addresses beyond loopback of that network namespace's TCP sockets."""
    table = subprocess.check_output([*within, "ss", "-Htn", *state], text=True)
    return {it for line in table.splitlines() if not (it := line.split()[-2]).startswith("127.")}


@pytest.mark.parametrize("told", [True, False])
def test_ranks_on_one_host_keep_to_loopback(feedbench, images, hosts, told):
    """Unless they are told that there is only one, they must first meet where they are sent."""
    feedbench.env.update({"LOCAL_WORLD_SIZE": "2"} if told else {}, GLOO_SOCKET_IFNAME="wire")
    run, here = ["run", "--data", images, *LASTING], hosts.enter[0]
    with by_hand(feedbench, [run] * 2, within=[here] * 2, host=hosts.server):
        trainer = feedbench.await_thread("feedbench-trainer", "feed")
        assert b"NCCL_SOCKET_IFNAME==lo\0" in Path(f"/proc/{trainer}/environ").read_bytes()
        listening = own_ends(here, "--listening")
        assert [it.split(":")[0] for it in listening] == ([] if told else [hosts.server])
        # Some releases of Gloo stop listening once they are connected.
        elsewhere = [word for it in listening for word in ("not", "dst", it)]
        assert own_ends(here, "--all", *elsewhere) == listening


def test_ranks_on_two_hosts_listen_only_where_they_meet(feedbench, images, hosts):
    feedbench.env["FEEDBENCH_TOKEN"] = "ours"
    run = ["run", "--data", images, *LASTING]
    with by_hand(feedbench, [run] * 2, within=hosts.enter, host=hosts.server):
        trainer = feedbench.await_thread("feedbench-trainer", "feed")
        assert b"NCCL_SOCKET_IFNAME==wire\0" in Path(f"/proc/{trainer}/environ").read_bytes()
        for within, address in zip(hosts.enter, [hosts.server, TRAINER], strict=True):
            assert {it.split(":")[0] for it in own_ends(within, "--all")} == {address}


def test_with_a_token_rank_0s_name_may_mean_loopback_to_itself(feedbench, images, hosts, tmp_path):
    feedbench.env["FEEDBENCH_TOKEN"] = "ours"
    within = []
    for enter, address in zip(hosts.enter, ["127.0.1.1", hosts.server], strict=True):
        (tmp_path / address).write_text(f"{address} first.test\n")
        mount = f'mount --bind {address} /etc/hosts && exec "$@"'
        within.append([*enter, "unshare", "--mount", "sh", "-c", mount, "sh"])
    run = ["run", "--data", images, "--mode", "local", *EPOCHS, "--json", "-"]
    with by_hand(feedbench, [run] * 2, within=within, host="first.test") as processes:
        assert len(result_of(processes)["placement"]) == 2


def test_the_rendezvous_admits_only_those_with_the_jobs_token(feedbench, images, tmp_path):
    (tmp_path / "token").write_text("hush")
    job = ["env", "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={free_port()}"]
    with feedbench.serve("--data", images, "--token-file", "token") as server:
        run = ["run", "--server", server.address, *EPOCHS, "--json", "-"]
        with feedbench.start(*run, "--token-file", "token", within=[*job, "RANK=0"]) as first:
            try:
                for token in ("", "theirs"):
                    stranger = [*job, "RANK=1", f"FEEDBENCH_TOKEN={token}"]
                    assert "the same token" in feedbench(*run, within=stranger, status=1)
                feedbench(*run, within=[*job, "RANK=1", "FEEDBENCH_TOKEN=hush"])
                result = result_of([first])
            finally:
                first.kill()
    assert len(result["placement"]) == 2
    assert "hush" not in json.dumps(result)


def test_one_rank_can_be_asked_for_among_a_launchers_variables(feedbench, images):
    feedbench.env.update(RANK="1", WORLD_SIZE="2")
    options = ["run", "--data", images, "--mode", "local", *EPOCHS]
    assert "--rendezvous" in feedbench(*options, status=2)
    assert feedbench.runs(*options, "--ranks", 1)["local"]["audit"]["delivered"] == 202


def test_a_rank_that_never_comes_is_named(feedbench, images):
    with by_hand(
        feedbench, [["run", "--data", images, "--rank-timeout", "1s"]], ranks=2
    ) as processes:
        assert errors_of(processes) == ["error: rank 1 did not join within 5.00 s\n"]


def test_ranks_that_differ_are_refused(feedbench, images, tmp_path):
    run = ["run", "--mode", "local", *QUICK, "--data"]
    with by_hand(feedbench, [[*run, images], [*run, images, "--seed", 1]]) as processes:
        assert all("ranks 0 and 1 differ in seed" in it for it in errors_of(processes, status=2))
    with by_hand(
        feedbench, [[*run, images], [*run, write_folder(tmp_path / "few", 9)]]
    ) as processes:
        assert all("has other data" in it for it in errors_of(processes))


def test_the_kubernetes_manifests_commands_make_a_job(feedbench, images):
    """With this host's addresses and files, and with less work."""

    def container(name):
        workload, service = yaml.safe_load_all((ROOT / "tools" / "deploy" / name).read_text())
        pod = workload["spec"]["template"]
        assert (service["spec"]["clusterIP"], service["spec"]["selector"]) == (
            "None",
            pod["metadata"]["labels"],
        )
        (only,) = pod["spec"]["containers"]
        here = {
            "s3://my-bucket/train": str(images),
            "/certs": "certs",
            "0.0.0.0:50051": "127.0.0.1:0",
            "0.0.0.0:9090": "127.0.0.1:0",
        }
        for theirs, ours in here.items():
            only["args"] = [word.replace(theirs, ours) for word in only["args"]]
        return only

    feedbench("certs", "--out", "certs", "--hosts", "feedbench-loader")
    trainer = container("trainer.yaml")
    gpus = trainer["resources"]["limits"]["nvidia.com/gpu"]
    assert gpus > 1
    assert f"--nproc_per_node={gpus}" in trainer["command"]
    assert f"--node_rank=$({trainer['env'][0]['name']})" in trainer["command"]
    with feedbench.serve(*container("loader.yaml")["args"][1:]) as server:
        run = [word for word in trainer["args"] if not word.startswith("--server")]
        run += ["--server", server.address, "--tls-name", "feedbench-loader", "--model", "cnn"]
        run += [
            "--batch-size",
            2,
            "--duration",
            "100ms",
            "--repeats",
            1,
            "--no-isolate",
            "--json",
            "-",
        ]
        with by_hand(feedbench, [run] * 2) as processes:
            result = result_of(processes)
            server.kill()
    assert [len(each["job"]["ranks"]) for each in result["runs"]] == [2, 2]
