"""A stand-in on loopback for Pyroscope's /ingest, which enforces its documented rules."""

import gzip
import re
import ssl
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from pprof_file import Profile
from support import fresh

Push = namedtuple("Push", "name labels profile headers")
KEY = re.compile(r"[A-Za-z0-9_.]+")
OWN_LABELS = 8  # that the server adds to each series
BURST, BYTES_A_SECOND = 2_000_000, 4_000_000  # unpacked


class RefusedError(Exception):
    pass


def require(condition, status, why):
    if not condition:
        raise RefusedError(status, why)


def parse(path, body):
    url = urlsplit(path)
    require(url.path == "/ingest", 404, "no such path")
    query = {key: values[0] for key, values in parse_qs(url.query).items()}
    series = re.fullmatch(r"([A-Za-z0-9_./-]+)\{([^{}]*)\}", query.get("name", ""))
    require(series, 400, "bad name")
    labels = dict(pair.split("=") for pair in series[2].split(",") if pair)
    require(all(map(KEY.fullmatch, labels)), 400, "bad label")
    require(query.get("format") == "pprof", 422, "not folded text")
    require(int(query["from"]) < int(query["until"]), 422, "no time")
    require(-600 < time.time() - int(query["from"]) < 3600, 422, "too old or too new")
    require(len(gzip.decompress(body)) <= 4 << 20, 422, "too large")
    (saved := fresh()).write_bytes(body)
    profile = Profile(saved)
    require(len(profile.samples) <= 16000, 422, "too many samples")
    for sample in profile.samples:
        require(len({**labels, **sample.labels}) + OWN_LABELS <= 30, 422, "too many labels")
        require(all(map(KEY.fullmatch, sample.labels)), 422, "bad label")
        require(len(sample.stack) <= 1000, 422, "too deep")
    return series[1], labels, profile


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, text = mock.statuses.pop(0) if mock.statuses else mock.status, "planned"
        if mock.refused_type and mock.refused_type.encode() in gzip.decompress(body):
            status = 422
        mock.requests += 1
        if status is None:
            mock.closing.wait()
            return
        try:
            if status == 200:
                mock.draw(len(gzip.decompress(body)))
                mock.pushes.append(Push(*parse(self.path, body), self.headers))
        except RefusedError as refusal:
            status, text = refusal.args
            mock.violations.append(text)
        self.send_response(status)
        self.send_header("Location", f"{mock.url}/moved")
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Pyroscope(ThreadingHTTPServer):
    """Answers with each of `statuses` and then with `status`; None is never. As from the real
    server, 422 is a failure of its back end, or a refusal for good: that of `refused_type`."""

    daemon_threads = False  # Closing waits until each push has been parsed.

    def __init__(self, statuses=(), status=200, certificate=None, refused_type=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.statuses, self.status = list(statuses), status
        self.pushes, self.violations, self.requests = [], [], 0
        self.refused_type, self.bucket_full = refused_type, 0
        self.closing = threading.Event()
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def draw(self, size):
        """The rate limit is a bucket, so a profile over its size is always refused."""
        full = max(self.bucket_full, now := time.monotonic()) + size / BYTES_A_SECOND
        require(size <= BURST and full - now <= BURST / BYTES_A_SECOND + 1e-6, 429, "rate limit")
        self.bucket_full = full

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        assert not self.violations

    def profiles(self, last_type):
        return [push.profile for push in self.pushes if push.profile.types[-1] == last_type]
