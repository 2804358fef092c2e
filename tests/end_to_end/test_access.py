"""Who may load, and what becomes of those who may not."""

import json
import socket
import stat
import subprocess
import urllib.parse

import psutil
import pytest
from harness import ENDLESS, QUICK, eventually, log_of, metrics

LOAD = ["run", "--epochs", 1, *QUICK]
SERVING = ["--tls-cert", "certs/server.pem", "--tls-key", "certs/server.key"]
TRUSTING = ["--tls-ca", "certs/ca.pem"]
TOKEN = ["--token-file", "certs/token"]


def client_of(folder):
    return ["--tls-cert", f"{folder}/client.pem", "--tls-key", f"{folder}/client.key"]


@pytest.fixture
def certs(feedbench, tmp_path):
    """Two authorities: the server's, and a stranger's."""
    feedbench("certs", "--out", "certs", "--hosts", "loader.test,192.0.2.1")
    feedbench("certs", "--out", "other")
    return tmp_path / "certs"


def test_certs_makes_what_openssl_accepts_and_keeps_secrets_private(feedbench, certs):
    verify = ["openssl", "verify", "-x509_strict", "-CAfile", certs / "ca.pem", "-purpose"]
    names = ["-verify_hostname", "loader.test", "-verify_ip", "192.0.2.1"]
    subprocess.run([*verify, "sslserver", *names, certs / "server.pem"], check=True)
    subprocess.run([*verify, "sslclient", certs / "client.pem"], check=True)
    for secret in ("server.key", "client.key", "token"):
        assert stat.S_IMODE((certs / secret).stat().st_mode) == 0o600
    assert "not empty" in feedbench("certs", "--out", "certs", status=1)
    assert "neither" in feedbench("certs", "--out", "new", "--hosts", "a:1", status=2)


def test_strangers_are_refused_by_name_while_a_client_goes_on(feedbench, images, certs):
    guarded = [*SERVING, *TOKEN, "--tls-client-ca", "certs/ca.pem"]
    with feedbench.serve("--data", images, *guarded) as server:
        at = ["--server", server.address]
        admitted = [*at, *TRUSTING, *client_of("certs"), *TOKEN]
        paced = ["--step", "20ms", "--batch-size", 2]
        with feedbench.start("run", *QUICK, *ENDLESS, *paced, *admitted) as steady:
            eventually(lambda: metrics(server)["feedbench_sessions"] == 1)
            for options, cause in [
                (at, "it speaks TLS"),
                ([*at, *TRUSTING, *TOKEN], "it wants a client certificate"),
                ([*admitted, *client_of("other")], "does not trust the certificate in --tls-cert"),
                ([*admitted, "--tls-ca", "other/ca.pem"], "its certificate is not trusted"),
                ([*admitted, "--tls-name", "else.test"], "its certificate is not for else.test"),
                ([*at, *TRUSTING, *client_of("certs")], "it wants a token"),
                ([*admitted, "--token-file", "other/token"], "the token is wrong"),
                ([*admitted, "--dataset", "else"], "no dataset named 'else'"),
            ]:
                assert cause in feedbench(*LOAD, *options, status=1, timeout=20)
            sent = metrics(server)["feedbench_batches_total"]
            eventually(lambda: metrics(server)["feedbench_batches_total"] > sent + 5)
            assert metrics(server)["feedbench_sessions_total"] == 1
            steady.terminate()
        assert metrics(server)['feedbench_refusals_total{code="UNAUTHENTICATED"}'] == 2

        token = feedbench.env["FEEDBENCH_TOKEN"] = (certs / "token").read_text().strip()
        named = [*at, *TRUSTING, *client_of("certs"), "--tls-name", "loader.test"]
        result = feedbench.result(*LOAD, "--data", images, *named)
        events = log_of(server)
    assert len({run["audit"]["digest"] for run in result["runs"]}) == 1
    assert "the token is wrong" in [event.get("reason") for event in events]
    assert token not in str([result, events])
    assert "PRIVATE KEY" not in str(result)


def scrape(feedbench, hosts, url, *options):
    """From the other host. Returns the HTTP status, or 0 without one, and the page."""
    curl = ["curl", "-q", "--silent", "--max-time", "20", "--write-out", "%{http_code}", url]
    command = [*hosts.enter[1], *curl, *options]
    out = subprocess.run(command, cwd=feedbench.home, env=feedbench.env, capture_output=True).stdout
    return int(out[-3:]), out[:-3].decode()


def test_metrics_beyond_loopback_need_what_the_data_does(feedbench, certs, hosts):
    def status(*options):
        code, page = scrape(feedbench, hosts, server.metrics, "--cacert", "certs/ca.pem", *options)
        assert ("feedbench_sessions 0" in page) == (code == 200)
        return code

    def bearer(folder):
        token = (certs.parent / folder / "token").read_text().strip()
        return ["--header", f"Authorization: Bearer {token}"]

    def certificate(folder):
        return ["--cert", f"{folder}/client.pem", "--key", f"{folder}/client.key"]

    exposed, within = ["--metrics", f"{hosts.server}:0"], hosts.enter[0]
    with feedbench.serve(*exposed, *SERVING, *TOKEN, within=within) as server:
        assert [status(), status(*bearer("other")), status(*bearer("certs"))] == [401, 401, 200]
        plain = server.metrics.replace("https:", "http:")
        assert scrape(feedbench, hosts, plain, *bearer("certs")) == (0, "")
    mutual = [*SERVING, "--tls-client-ca", "certs/ca.pem"]
    with feedbench.serve(*exposed, *mutual, within=within) as server:
        assert [status(), status(*certificate("other"))] == [0, 0]
        assert status(*certificate("certs")) == 200
    with feedbench.serve(*exposed, "--insecure", within=within) as server:
        assert (server.metrics[:5], status()) == ("http:", 200)
        assert scrape(feedbench, hosts, server.metrics + "x")[0] == 404


def test_a_silent_scraper_holds_up_neither_others_nor_the_servers_end(feedbench):
    with feedbench.serve() as server:
        url = urllib.parse.urlsplit(server.metrics)
        with socket.create_connection((url.hostname, url.port)) as silent:
            silent.sendall(b"GET /met")
            assert metrics(server)["feedbench_sessions"] == 0
            assert log_of(server)[-1]["event"] == "stopped"


@pytest.mark.usefixtures("certs")
def test_a_server_without_tls_is_named_as_that(feedbench):
    with feedbench.serve() as server:
        error = feedbench("net", "--server", server.address, *TRUSTING, status=1, timeout=20)
    assert "it does not speak TLS" in error


def test_tls_can_be_measured_with_no_certificates_at_hand(feedbench, images):
    result = feedbench.result(*LOAD, "--data", images, "--tls", "on")
    assert len({run["audit"]["digest"] for run in result["runs"]}) == 1


@pytest.mark.usefixtures("certs")
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--listen", "0.0.0.0:0", *SERVING], "anyone who can connect"),
        (["--listen", "0.0.0.0:0", *TOKEN], "overhear the token"),
        (["--metrics", "0.0.0.0:0", *SERVING], "anyone who can connect could read the metrics"),
        (["--metrics", "0.0.0.0:0", *TOKEN], "overhear the token could read the metrics"),
        (["--tls-cert", "certs/server.pem"], "go together"),
        ([*SERVING, "--tls-key", "other/server.key"], "is not the key of"),
        ([*SERVING, "--tls-key", "certs/token"], "is not a PEM private key"),
        ([*SERVING, "--tls-client-ca", "certs/token"], "holds no PEM certificate"),
        (["--tls-client-ca", "certs/ca.pem"], "needs --tls-cert"),
        (["--token-file", "/dev/null"], "must hold one word"),
        (["--token-file", "absent"], "absent: No such file"),
    ],
)
def test_a_server_does_not_start_half_guarded(feedbench, options, cause):
    assert cause in feedbench("serve", *options, status=2, timeout=20)


def test_a_renewed_certificate_is_used_and_a_broken_one_is_not(feedbench, images, certs):
    def trusted_by(authority):
        load = [*LOAD, "--server", server.address, "--tls-ca", f"{authority}/ca.pem"]
        with feedbench.start(*load) as client:
            client.communicate()
        return client.returncode == 0

    with feedbench.serve("--data", images, *SERVING) as server:
        (certs / "server.pem").write_bytes((certs.parent / "other/server.pem").read_bytes())
        while json.loads(server.stderr.readline())["event"] != "certificate_kept":
            pass
        assert trusted_by("certs")
        (certs / "server.key").write_bytes((certs.parent / "other/server.key").read_bytes())
        eventually(lambda: trusted_by("other"))
        assert not trusted_by("certs")


def test_the_ports_for_blank_batches_need_the_ticket(feedbench, certs):
    with feedbench.serve(*SERVING, *TOKEN, "--raw-tcp-port", 0, "--plain-port", 0) as server:
        net = ["net", "--batch-bytes", 1000, "--duration", "50ms", "--repeats", 1]
        runs = feedbench.runs(
            *net, "--server", server.address, *TRUSTING, *TOKEN, "--tls", "off,on"
        )
        assert {"tcp", "grpc tls=off"} <= set(runs)
        ports = [
            it.laddr.port
            for it in psutil.Process(server.pid).connections()
            if it.status == psutil.CONN_LISTEN
            and f":{it.laddr.port}" not in server.address + server.metrics
        ]
        assert len(ports) == 2
        errors = [feedbench(*net, "--server", f"127.0.0.1:{port}", status=1) for port in ports]
        assert any("token" in error for error in errors)
