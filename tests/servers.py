"""A web server on loopback that also speaks enough of S3, counts what it sends, and fails on request."""

import hashlib
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

KEY, SECRET, TOKEN = "AKIADUMMYKEY", "dummy/Secret+Key", "dummySessionToken"


class Server(ThreadingHTTPServer):
    """`files` holds the bytes under `bucket/key`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.s3 = {"key": KEY, "secret": SECRET, "token": TOKEN, "endpoint_url": self.url}
        self.s3 |= {"client_kwargs": {"region_name": "us-east-1"}, "config_kwargs": {"retries": {"max_attempts": 0}}}
        self.reset()

    def reset(self):
        self.files, self.sent, self.requests = {}, 0, []
        self.ranges = self.tags = True
        self.framing = "length"
        """Or `chunked`, or `close` where only the end of the connection ends a body."""
        self.drop_at = None
        """The byte of a file that no response gets past."""
        self.status = lambda request: None
        """Called before each answer, and may give an error in its place."""

    def handle_error(self, request, address):
        """Clients hang up on responses that they do not need."""


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        name, query = unquote(url.path[1:]), dict(parse_qsl(url.query))
        server.requests.append(self.path)
        if status := server.status(self):
            code = {403: "AccessDenied"}.get(status, "Broken")
            self.answer(status, f"<Error><Code>{code}</Code><Message>{escape(str(self.headers))}</Message></Error>")
        elif "list-type" in query:
            self.answer(200, self.objects(name.strip("/"), query.get("prefix", ""), "delimiter" in query))
        elif name in server.files:
            self.send_file(server.files[name])
        elif "x-amz-date" not in self.headers and (inside := self.entries(name.rstrip("/") + "/")):
            links = "".join(f'<a href="{quote(entry)}">{entry}</a>' for entry in ["../", *inside])
            self.answer(200, links + '<a href="?C=N">sort</a>', {"Content-Type": "text/html"})
        else:
            self.answer(404, "<Error><Code>NoSuchKey</Code></Error>")

    do_HEAD = do_GET

    def entries(self, prefix, shallow=True):
        below = (name[len(prefix) :] for name in self.server.files if name.startswith(prefix))
        return sorted({"".join(name.partition("/")[:2]) if shallow else name for name in below})

    def objects(self, bucket, prefix, shallow):
        found = []
        for key in (prefix + entry for entry in self.entries(f"{bucket}/{prefix}", shallow)):
            if key.endswith("/") and key != prefix:
                found.append(f"<CommonPrefixes><Prefix>{quote(key)}</Prefix></CommonPrefixes>")
            else:
                data = self.server.files[f"{bucket}/{key}"]
                found.append(
                    f"<Contents><Key>{quote(key)}</Key><Size>{len(data)}</Size><ETag>{tag(data)}</ETag></Contents>"
                )
        head = f"<EncodingType>url</EncodingType><IsTruncated>false</IsTruncated><KeyCount>{len(found)}</KeyCount>"
        return f"<ListBucketResult>{head}{''.join(found)}</ListBucketResult>"

    def send_file(self, data):
        server, start, stop = self.server, 0, len(data)
        headers = {"ETag": tag(data)} if server.tags else {}
        if asked := server.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            start, stop = int(asked[1]), min(int(asked[2]) + 1, stop)
            if start >= stop:
                return self.answer(416, "")
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
        cut = server.drop_at - start if server.drop_at is not None and start <= server.drop_at < stop else None
        return self.answer(206 if asked else 200, data[start:stop], headers, server.framing, cut)

    def answer(self, status, body, headers=(), framing="length", cut=None):
        body = body.encode() if isinstance(body, str) else body
        marks = {"length": ("Content-Length", len(body)), "chunked": ("Transfer-Encoding", "chunked")}
        self.send_response(status)
        for name, value in [*dict(headers).items(), marks.get(framing, ("Connection", "close"))]:
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        self.server.sent += len(body := body[:cut])
        if framing == "chunked":
            body = b"%x\r\n%b\r\n" % (len(body), body) * bool(body) + b"0\r\n\r\n" * (cut is None)
        self.close_connection |= cut is not None
        with suppress(ConnectionError):
            self.wfile.write(body)


def tag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
