"""Hosts of our own making, in namespaces. These need root."""

import os

import pytest
from harness import QUICK, STEADY, assert_at_limit
from namespaces import LIMIT, SERVER, attempt

# What is left of a frame of 1,514 bytes after its headers.
PAYLOAD = LIMIT * 1448 / 1514


def test_a_real_limit_between_hosts_is_measured_and_named(feedbench, images, hosts):
    on_server, on_trainer = hosts.enter
    feedbench("certs", "--out", "certs", "--hosts", SERVER)
    token = ["--token-file", "certs/token"]
    guarded = ["--tls-cert", "certs/server.pem", "--tls-key", "certs/server.key", *token]
    ports = ["--listen", f"{SERVER}:0", "--raw-tcp-port", 0]
    with feedbench.serve("--data", images, *guarded, *ports, within=on_server) as server:
        at = ["--server", server.address, *token, "--batch-size", 2, "--duration", "700ms"]
        trusting = [*at, "--tls-ca", "certs/ca.pem"]
        (run,) = feedbench.result("run", *trusting, *STEADY, within=on_trainer)["runs"]
        net = feedbench.result("net", *trusting, "--repeats", 3, within=on_trainer)
        assert "in the clear" in feedbench("run", *at, status=2, within=on_trainer)
    assert run["bottleneck"] == "network"
    assert "tcp" in [each["name"] for each in net["runs"]]
    for each in [run, *net["runs"]]:
        assert_at_limit(each["bytes_per_second"], PAYLOAD, rel=0.1)
    for host in net["hosts"]:
        assert (host["network"]["interface"], host["network"]["mtu_bytes"]) == ("wire", 1500)
    assert "grpc is link-limited" in net["verdict"]


def test_a_name_stands_for_all_its_addresses(feedbench, images, tmp_path):
    if not attempt("unshare --mount true"):
        pytest.skip("no privilege to make a mount namespace")
    lines = [f"127.0.0.{last} loaders.test{os.linesep}" for last in (1, 2, 3)]
    (tmp_path / "hosts").write_text("".join(lines))
    within = ["unshare", "--mount", "sh", "-c", 'mount --bind hosts /etc/hosts && exec "$@"', "sh"]
    with feedbench.serve("--data", images) as first:
        port = first.address.split(":")[1]
        with feedbench.serve("--data", images, "--listen", f"127.0.0.2:{port}"):
            options = ["--server", f"loaders.test:{port}", "--epochs", 2, "--batch-size", 4]
            result = feedbench.result("run", *options, *QUICK, within=within)
    used = {each["address"]: each["batches"] > 0 for each in result["runs"][0]["servers"]}
    assert used == {f"127.0.0.{last}:{port}": last < 3 for last in (1, 2, 3)}
    assert f"127.0.0.3:{port} could not always be used" in str(result["warnings"])
