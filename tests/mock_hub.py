"""A Hugging Face hub on loopback, with one repository and faults to order."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPOSITORY = "owner/model"


def describe(path, contents):
    blob = hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()
    entry = {"type": "file", "path": path, "size": len(contents), "oid": blob}
    if path.endswith((".gguf", ".safetensors")):  # then the outer hash is that of the LFS pointer
        entry |= {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(contents).hexdigest(), "size": len(contents)}}
    return entry


class Hub(ThreadingHTTPServer):
    """Each download takes the next of `faults`: a status, or cut, stall, corrupt, longer or wrong range."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files = {}
        self.faults = []
        self.listing_faults = []  # a status, stall, or the bytes to answer with
        self.page_size = 100
        self.honours_range = True
        self.storage = None  # another Hub, to which downloads are redirected
        self.downloads = []  # (path, Range)
        self.authorizations = []  # of every request
        self.stalled = threading.Event()
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def stall(self):
        self.stalled.set()
        self.released.wait(60)

    def handle_error(self, request, client_address):
        """A client that hangs up is part of the tests."""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status, size, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": size} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, status, body=b"<html>A page, not a file</html>", headers=None):
        self.begin(status, len(body), headers)
        self.wfile.write(body)

    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        url = urlsplit(self.path)
        if url.path == f"/api/models/{REPOSITORY}/tree/main":
            self.send_listing(parse_qs(url.query))
        elif not url.path.startswith(f"/{REPOSITORY}/resolve/main/"):
            self.answer(404)
        elif self.server.storage:
            self.answer(302, headers={"Location": self.server.storage.url + self.path})
        else:
            self.send_file(unquote(url.path.split("/main/", 1)[1]))

    def send_listing(self, query):
        hub = self.server
        fault = hub.listing_faults.pop(0) if hub.listing_faults else None
        if fault == "stall":
            return hub.stall()
        if fault:
            return self.answer(fault) if isinstance(fault, int) else self.answer(200, fault)
        entries = [{"type": "directory", "path": "folder", "size": 0, "oid": "0" * 40}]
        entries += [describe(*file) for file in hub.files.items() if "/" not in file[0] or "recursive" in query]
        start = int(query.get("cursor", [0])[0])
        end = start + hub.page_size
        link = f'<{hub.url}{urlsplit(self.path).path}?recursive=true&cursor={end}>; rel="next"'
        return self.answer(200, json.dumps(entries[start:end]).encode(), {"Link": link} if end < len(entries) else {})

    def send_file(self, path):
        hub = self.server
        wanted = self.headers["Range"]
        hub.downloads.append((path, wanted))
        fault = hub.faults.pop(0) if hub.faults else None
        if isinstance(fault, int):
            self.answer(fault)
            return
        whole = {"corrupt": hub.files[path][:-1] + b"?", "longer": hub.files[path] + b"?"}.get(fault, hub.files[path])
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted and hub.honours_range else 0
        start -= fault == "wrong range"
        body = whole[start:]
        content_range = {"Content-Range": f"bytes {start}-{len(whole) - 1}/{len(whole)}"}
        self.begin(206 if start else 200, len(body), content_range if start else {})
        self.wfile.write(body[: len(body) // 2])
        if fault == "stall":
            hub.stall()
        if fault != "cut":
            self.wfile.write(body[len(body) // 2 :])
