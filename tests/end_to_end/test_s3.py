"""S3: against MinIO, and against a mock for the faults that MinIO cannot be made to have."""

import http.server
import os
import threading
import uuid

import numpy as np
import pytest
from harness import QUICK, picture


@pytest.fixture
def minio(feedbench):
    """Points `feedbench` at MinIO over HTTPS, and returns a new prefix."""
    if "FEEDBENCH_TEST_S3_HTTPS" not in os.environ:
        assert not os.environ.get("CI"), "CI must test against MinIO"
        pytest.skip("no MinIO; run under tools/with-minio")
    feedbench.env.update(
        AWS_ENDPOINT_URL=os.environ["FEEDBENCH_TEST_S3_HTTPS"],
        AWS_CA_BUNDLE=os.environ["FEEDBENCH_TEST_S3_CA"],
        AWS_ACCESS_KEY_ID=os.environ["FEEDBENCH_TEST_S3_KEY"],
        AWS_SECRET_ACCESS_KEY=os.environ["FEEDBENCH_TEST_S3_SECRET"],
    )
    return f"s3://test/{uuid.uuid4().hex}"


def test_a_bucket_gives_what_a_folder_does(feedbench, minio):
    results = []
    for url in ("folder", minio):
        feedbench("generate", "--out", url, "--samples", 40)
        options = ["--epochs", 3, "--batch-size", 4, *QUICK]
        results.append(feedbench.result("run", "--data", url, *options))
    assert len({run["audit"]["digest"] for result in results for run in result["runs"]}) == 1
    assert len({result["dataset"]["fingerprint"] for result in results}) == 1
    reading = results[1]["runs"][0]["reading"]
    assert (reading["cache_state"], reading["passes"]) == ("unknown", 3)
    assert reading["later_passes_samples_per_second"] > 0
    assert feedbench.env["AWS_SECRET_ACCESS_KEY"] not in str(results)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({}, "it is empty"),
        ({"AWS_ACCESS_KEY_ID": "wrong"}, "does not know the key in AWS_ACCESS_KEY_ID"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "AWS_SECRET_ACCESS_KEY is wrong"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "only one of AWS_ACCESS_KEY_ID and"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "access without keys is denied"),
        ({"AWS_CA_BUNDLE": ""}, "is not trusted"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}, "no answer from the endpoint"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "AWS_ENDPOINT_URL is not of the form"),
    ],
)
def test_a_wrong_setting_is_named(feedbench, minio, variables, cause):
    feedbench.env.update(variables)
    assert cause in feedbench("run", "--data", minio, status=1, timeout=20)


@pytest.mark.usefixtures("minio")
def test_a_wrong_bucket_is_named(feedbench):
    error = feedbench("run", "--data", "s3://absent/x", status=1, timeout=20)
    assert "s3://absent/x/: the bucket does not exist" in error


class OneImageBucket(http.server.BaseHTTPRequestHandler):
    """Each GET of the image first meets the next of `server.faults`, while any is left."""

    def do_GET(self):
        image = self.server.image
        if "list-type=2" in self.path:
            entry = f'<Key>1.png</Key><Size>{len(image)}</Size><ETag>"v1"</ETag>'
            listing = f"<ListBucketResult><Contents>{entry}</Contents></ListBucketResult>"
            return self.answer(200, listing.encode())
        whole = {"Content-Range": f"bytes 0-{len(image) - 1}/{len(image)}"}
        match self.server.faults.pop(0) if self.server.faults else None:
            case "throttled":
                self.answer(503, b"<Error><Code>SlowDown</Code></Error>")
            case "cut":
                self.answer(206, image[:100], {**whole, "Content-Length": len(image)})
            case "replaced" if self.headers["If-Match"] == '"v1"':
                self.answer(412, b"<Error><Code>PreconditionFailed</Code></Error>")
            case "misplaced":
                self.answer(206, image, {"Content-Range": f"bytes 1-{len(image)}/9999999"})
            case "moved":
                self.answer(301, b"", {"x-amz-bucket-region": "eu-west-1"})
            case _:
                self.answer(206, image, whole)

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def mock(feedbench, tmp_path):
    picture(30, 20, 0).save(tmp_path / "1.png")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), OneImageBucket) as server:
        server.image = (tmp_path / "1.png").read_bytes()
        feedbench.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_passing_faults_are_retried(feedbench, mock):
    mock.faults = ["throttled", "cut", "throttled"]
    images, _, _ = feedbench.dump("s3://bucket", "--transform", "none")
    assert np.array_equal(images[0], picture(30, 20, 0))
    assert mock.faults == []


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("replaced", "the dataset changed"),
        ("misplaced", "asked for bytes 0-"),
        ("moved", "Set AWS_REGION=eu-west-1"),
    ],
)
def test_lasting_faults_are_named(feedbench, mock, fault, cause):
    mock.faults = [fault]
    error = feedbench("dump", "--data", "s3://bucket", "--out", "out", status=1)
    assert "reading s3://bucket/1.png" in error
    assert cause in error
