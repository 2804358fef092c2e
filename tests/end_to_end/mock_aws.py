"""A loopback stand-in for S3 and the credential services, for what MinIO cannot be made to do."""

import datetime
import http.server
import itertools
import json
import re
import threading
import time
import urllib.parse
import zlib
from xml.sax.saxutils import escape


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status, code, headers=None):
        self.answer(status, f"<Error><Code>{code}</Code></Error>".encode(), headers)

    def do_DELETE(self):
        if not self.server.deletes:
            return self.refuse(403, "AccessDenied")
        del self.server.objects[self.path.removeprefix("/bucket/")]
        return self.answer(204)

    def put(self, key):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if len(self.server.objects) >= self.server.room:
            return self.refuse(507, "XMinioStorageFull")
        self.server.objects[key] = body
        return self.answer(200)

    def do_PUT(self):
        if self.path.startswith("/bucket/"):
            return self.put(self.path.removeprefix("/bucket/"))
        self.server.log.append(("session", self.path))
        return self.answer(200, b"imds-session")

    def do_POST(self):
        form = dict(
            urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())
        )
        self.server.log.append(("sts", {**form, "signer": self.key()}))
        fields = "".join(f"<{k}>{v}</{k}>" for k, v in self.server.issue("SessionToken").items())
        self.answer(
            200,
            f"<Response><Result><Credentials>{fields}</Credentials></Result></Response>".encode(),
        )

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        if url.path == "/container":
            return self.give_credentials(self.headers["Authorization"] == "pod-token")
        if url.path.startswith("/latest/meta-data/iam/security-credentials/"):
            if url.path.endswith("/"):
                return self.answer(200, b"the-role")
            return self.give_credentials(self.headers["X-Aws-Ec2-Metadata-Token"] == "imds-session")
        self.server.hosts.add(self.headers["Host"])
        self.server.keys.append(self.key())
        if self.server.region and f"/{self.server.region}/" not in self.headers["Authorization"]:
            return self.refuse(
                301, "PermanentRedirect", {"x-amz-bucket-region": self.server.region}
            )
        expiry = self.server.expiries.get(self.key())
        if expiry and (expiry < time.time() or self.headers["X-Amz-Security-Token"] != "token"):
            return self.refuse(400, "ExpiredToken")
        if "list-type=2" in url.query:
            return self.list(dict(urllib.parse.parse_qsl(url.query)))
        return self.get(urllib.parse.unquote(url.path).removeprefix("/bucket")[1:])

    def key(self):
        found = re.search("Credential=([^/]*)", self.headers["Authorization"] or "")
        return found and found[1]

    def give_credentials(self, allowed):
        self.answer(
            200, json.dumps(self.server.issue("Token")).encode()
        ) if allowed else self.answer(401)

    def list(self, query):
        self.server.log.append(("list", query.get("prefix", "")))
        keys = [key for key in self.server.objects if key.startswith(query.get("prefix", ""))]
        keys.sort(reverse=self.server.backwards)
        start = int(query.get("continuation-token", 0))
        end = start + self.server.page
        entries = "".join(
            f"<Contents><Key>{escape(key)}</Key><Size>{len(self.server.objects[key])}</Size>"
            f"<ETag>{self.server.etag(key)}</ETag></Contents>"
            for key in keys[start:end]
        )
        more = (
            f"<IsTruncated>true</IsTruncated><NextContinuationToken>{end}</NextContinuationToken>"
        )
        self.answer(
            200,
            f"<ListBucketResult>{entries}{more * (end < len(keys))}</ListBucketResult>".encode(),
        )

    def get(self, key):
        whole = self.server.objects[key]
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        self.server.log.append(("get", (key, first, last)))
        if self.headers["If-Match"] not in (None, self.server.etag(key)):
            return self.refuse(412, "PreconditionFailed")
        with self.server.lanes:
            time.sleep(next(self.server.delays))
        body = whole[first : last + 1]
        headers = {
            "Content-Range": f"bytes {first}-{last}/{len(whole)}",
            "Content-Length": len(body),
        }
        match self.server.faults.pop(0) if self.server.faults else None:
            case "throttled":
                self.refuse(503, "SlowDown")
            case "restarting":
                self.refuse(499, "ClientDisconnected")
            case "cut":
                self.answer(206, body[:100], headers)
                self.close_connection = True
            case "silent":
                self.answer(206, body[:100], headers)
            case "misplaced":
                self.answer(206, body, {"Content-Range": f"bytes 1-{len(body)}/9999999"})
            case _:
                self.answer(206, body, headers)


class MockAws(http.server.ThreadingHTTPServer):
    """One bucket. Each GET of an object first meets the next of `faults`, while any is left."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.faults, self.page, self.backwards = {}, [], 1000, False
        self.region, self.lifetime = None, 3600
        # The objects that it has room for, and whether they may be deleted.
        self.room, self.deletes = 1000, True
        self.serve_at_once(1000, seconds=0)
        # What it has seen, and when the keys that it has issued expire.
        self.log, self.keys, self.hosts, self.expiries = [], [], set(), {}

    def handle_error(self, *_):
        """A client that has had enough just hangs up."""

    def serve_at_once(self, requests, seconds):
        self.lanes, self.delays = threading.Semaphore(requests), itertools.repeat(seconds)

    def etag(self, key):
        return f'"{zlib.crc32(self.objects[key])}"'

    def seen(self, kind):
        return [detail for what, detail in self.log if what == kind]

    def issue(self, token_field):
        key = f"issued-{len(self.expiries)}"
        self.expiries[key] = int(time.time()) + self.lifetime
        zone = datetime.timezone(datetime.timedelta(hours=2))
        expiry = datetime.datetime.fromtimestamp(self.expiries[key], zone).isoformat(
            timespec="milliseconds"
        )
        return {
            "AccessKeyId": key,
            "SecretAccessKey": "hush",
            token_field: "token",
            "Expiration": expiry,
        }
