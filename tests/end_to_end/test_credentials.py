"""Each place that the AWS tools take credentials from, against a loopback mock."""

import json

import pytest
from harness import QUICK
from shards import png, write

BUCKET = "s3://bucket"
TWO_SECONDS = [
    "--mode",
    "local",
    "--duration",
    "2s",
    "--batch-size",
    1,
    "--step",
    "20ms",
    "--read-ahead-bytes",
    1,
    *QUICK,
]


@pytest.fixture(autouse=True)
def one_image(aws):
    aws.objects = {"1.png": png(0)}


@pytest.fixture
def configure(tmp_path):
    def files(config="", credentials=""):
        write(tmp_path / ".aws", {"config": config.encode(), "credentials": credentials.encode()})

    return files


def signers(feedbench, aws, *options):
    aws.keys.clear()
    feedbench.dump(BUCKET, *options)
    return set(aws.keys)


def test_the_environment_goes_before_the_profile_and_anonymous_before_both(
    feedbench, aws, configure
):
    assert signers(feedbench, aws) == {None}
    keys = "[{0}]\r\naws_access_key_id = {0}-key\r\naws_secret_access_key=s\r\n"
    configure(credentials="\ufeff" + keys.format("default") + keys.format("other"))
    assert signers(feedbench, aws) == {"default-key"}
    feedbench.env["AWS_PROFILE"] = "other"
    assert signers(feedbench, aws) == {"other-key"}
    feedbench.env.update(AWS_ACCESS_KEY_ID="variable", AWS_SECRET_ACCESS_KEY="s")
    assert signers(feedbench, aws) == {"variable"}
    assert signers(feedbench, aws, "--anonymous") == {None}


def test_a_profile_sets_the_region_the_endpoint_and_the_addressing(feedbench, aws, configure):
    aws.region = "ap-south-1"
    del feedbench.env["AWS_ENDPOINT_URL"]
    host = f"localhost:{aws.server_port}"
    configure(
        f"[default]\nregion = ap-south-1\ns3 =\n  addressing_style = virtual\nendpoint_url = http://{host}\n"
        "aws_access_key_id = key\naws_secret_access_key = s\n"
    )
    feedbench.dump(BUCKET)
    assert aws.hosts == {f"bucket.{host}"}
    assert len(aws.keys) == len(aws.log)


def test_a_process_gives_credentials(feedbench, aws, configure, tmp_path):
    (tmp_path / "my keys").write_text(json.dumps({"Version": 1, **aws.issue("SessionToken")}))
    configure('[default]\ncredential_process = cat "my keys"')
    assert signers(feedbench, aws) == {"issued-0"}


def test_a_role_is_assumed_with_another_profiles_keys(feedbench, aws, configure):
    configure(
        "[default]\nrole_arn = arn:role\nsource_profile = base\nexternal_id = e",
        "[base]\naws_access_key_id = base-key\naws_secret_access_key = s",
    )
    assert signers(feedbench, aws) == {"issued-0"}
    (call,) = aws.seen("sts")
    assert (call["Action"], call["signer"], call["ExternalId"]) == ("AssumeRole", "base-key", "e")


def point_at(service, feedbench, aws):
    (feedbench.home / "token").write_text("pod-token\n")
    feedbench.env.update(
        {
            "web identity": {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": "arn:role"},
            "container": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{aws.url}/container",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "token",
            },
            "instance": {
                "AWS_EC2_METADATA_SERVICE_ENDPOINT": aws.url,
                "AWS_EC2_METADATA_DISABLED": "false",
            },
        }[service]
    )


@pytest.mark.parametrize("service", ["web identity", "container", "instance"])
def test_temporary_credentials_are_renewed_during_a_run(feedbench, aws, service):
    point_at(service, feedbench, aws)
    aws.lifetime = 2
    result = feedbench.result("run", "--data", BUCKET, *TWO_SECONDS)
    assert None not in aws.keys
    # One set for the indexing, and at least two for the trainer.
    assert len(set(aws.keys)) >= 3
    assert "hush" not in str(result)
    tokens = {call["WebIdentityToken"] for call in aws.seen("sts")}
    assert tokens == ({"pod-token"} if service == "web identity" else set())


def test_the_instance_is_not_asked_when_that_is_disabled(feedbench, aws):
    feedbench.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = aws.url
    assert signers(feedbench, aws) == {None}
    assert aws.seen("session") == []


def test_credentials_that_cannot_be_renewed_are_called_expired(feedbench, aws):
    aws.lifetime = 1
    feedbench.env.update(
        AWS_ACCESS_KEY_ID=aws.issue("")["AccessKeyId"],
        AWS_SECRET_ACCESS_KEY="s",
        AWS_SESSION_TOKEN="token",
    )
    error = feedbench("run", "--data", BUCKET, *TWO_SECONDS, status=1)
    assert "the credentials from the environment have expired" in error


@pytest.mark.parametrize(
    ("config", "variables", "cause"),
    [
        ("", {"AWS_PROFILE": "absent"}, "no AWS profile named 'absent'"),
        ("[default]\nhush", {}, "config: line 2 is neither"),
        (
            "[default]\ncredential_process = exit 3",
            {},
            "credential_process: it failed with status 3",
        ),
        ("[default]\ncredential_process = echo hush", {}, "credential_process gave no AccessKeyId"),
        ("[default]\nsso_session = work", {}, "aws configure export-credentials"),
        ("[default]\nrole_arn = r", {}, "no credentials to assume it with"),
        (
            "",
            {"AWS_WEB_IDENTITY_TOKEN_FILE": "absent", "AWS_ROLE_ARN": "r"},
            "the web identity token",
        ),
        (
            "",
            {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "ftp://127.0.0.1/x"},
            "must be https, or on loopback",
        ),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is(feedbench, configure, config, variables, cause):
    configure(config)
    feedbench.env.update(variables)
    error = feedbench("inspect", "--data", BUCKET, status=1, timeout=20)
    assert cause in error
    assert "hush" not in error
