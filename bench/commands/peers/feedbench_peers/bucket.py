"""S3, as the scenario and the AWS tools' settings describe it."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

from feedbench_peers.errors import UnsupportedError

# As the user had it, before any adapter changed the variables.
_HAS_PROXY = bool(getproxies())


@dataclass(frozen=True)
class Bucket:
    endpoint: str | None
    """None for Amazon's own. With --storage-link, the link to it."""
    region: str
    anonymous: bool

    @staticmethod
    def of(scenario: Any, linked: bool) -> "Bucket":
        import boto3

        session = boto3.Session()
        named = (os.environ.get(f"AWS_ENDPOINT_URL{suffix}") for suffix in ("_S3", ""))
        endpoint = next(filter(None, [*scenario.endpoints, *named]), None)
        if linked and scenario.connect_to:
            if urlsplit(endpoint or "").scheme != "http":
                raise UnsupportedError("can go through --storage-link only to an http:// endpoint")
            endpoint = "http://" + scenario.connect_to[0].partition("=")[2]
        region = os.environ.get("AWS_REGION") or session.region_name or "us-east-1"
        return Bucket(endpoint, region, scenario.anonymous or not session.get_credentials())

    def export(self) -> None:
        """Sets the variables that the peers' own clients read, and makes ours before threads do."""
        self._client()
        os.environ["AWS_REGION"] = os.environ["AWS_DEFAULT_REGION"] = self.region
        if self.endpoint:
            names = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "S3_ENDPOINT_URL")
            os.environ.update(dict.fromkeys(names, self.endpoint))

    def open(self, url: str) -> Any:
        """A stream of the object's bytes."""
        return self._client().get_object(**_place(url))["Body"]

    def find(self, url: str) -> bytes | None:
        try:
            return bytes(self.open(url).read())
        except self._client().exceptions.NoSuchKey:
            return None

    def upload(self, file: Path, url: str) -> None:
        self._client().upload_file(str(file), **_place(url))

    def _client(self) -> Any:
        return _client(self, os.getpid())


@cache
def _client(bucket: Bucket, _process: int) -> Any:
    """A forked worker must not share its parent's connections."""
    import boto3
    from botocore import UNSIGNED, config

    settings = config.Config(
        max_pool_connections=256,
        proxies=None if _HAS_PROXY else {},
        signature_version=UNSIGNED if bucket.anonymous else None,
    )
    return boto3.Session().client(
        "s3", bucket.region, endpoint_url=bucket.endpoint, config=settings
    )


def _place(url: str) -> dict[str, str]:
    name, _, key = url.removeprefix("s3://").partition("/")
    return {"Bucket": name, "Key": key}
