"""A stand-in for the Hugging Face Hub, in memory and on loopback.

    with Hub() as hub:
        hub.seed("user/name", folder_or_dict)
        result = hub.python("import datasets ...", home=tmp_path / "home")

huggingface_hub reads its endpoint on import, so clients run in processes of their own, with `hub.environment`.
"""

import hashlib
import json
import os
import subprocess
import sys
import textwrap
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from support.hub_routes import READ_TOKEN, ROUTES, TOKEN, Refuse

__all__ = ["READ_TOKEN", "TOKEN", "Hub", "Refuse"]


@dataclass
class Repo:
    private: bool = False
    commits: dict = field(default_factory=dict)  # sha -> {path: (bytes, is_lfs)}, oldest first
    branches: dict = field(default_factory=dict)  # name -> sha


class Hub(ThreadingHTTPServer):
    """`faults[route]` lists what that route does on its next calls before it behaves again.

    A fault is a status or a `Refuse` to answer with, "drop" (close the connection unheard), "lose" (act, then
    close without an answer), None (behave), or a function to call first.
    `log` has (method, route, status) for each request.
    """

    request_queue_size = 64
    _closes_session = None

    def __init__(self, lfs_suffixes=(".parquet", ".mds", ".zstd", ".zst", ".arrow", ".bin"), page_size=50):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lfs_suffixes, self.page_size = lfs_suffixes, page_size
        self.repos, self.blobs, self.log, self.faults = {}, {}, [], defaultdict(list)
        self.bytes_served = 0
        self.link_url = self.url  # what links to a next page start with; a mirror's links name another server
        self.models, self.fetched = {}, []  # by name, each a dict of path to bytes; (name, revision, path)
        self.lock = threading.RLock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._close_session()
        self.shutdown()
        self.server_close()

    def seed(self, repo, files, *, branch="main", private=False):
        """Commit a folder's files, or a dict of path to bytes (None deletes), and return the commit's sha."""
        if not isinstance(files, dict):
            paths = (path for path in Path(files).rglob("*") if path.is_file())
            named = {path.relative_to(files).as_posix(): path for path in paths}
            files = {name: path.read_bytes() for name, path in named.items() if "/." not in f"/{name}"}
        with self.lock:
            state = self.repos.setdefault(repo, Repo(private))
            tree = dict(state.commits.get(state.branches.get(branch), {}))
            tree |= {path: (data, path.endswith(self.lfs_suffixes)) for path, data in files.items()}
            return self.append(repo, branch, {path: file for path, file in tree.items() if file[0] is not None})

    def files(self, repo, revision="main"):
        """Path to bytes, without the `.gitattributes` that the Hub adds."""
        return {path: data for path, (data, _) in self.at(repo, revision)[1].items() if path != ".gitattributes"}

    def calls(self, route, status=200):
        return sum(entry[1:] == (route, status) for entry in self.log)

    def environment(self, home, token=TOKEN):
        """Variables for a client whose caches lie in `home`. As its proxy, this server stops all other requests."""
        kept = {k: v for k, v in os.environ.items() if not k.upper().startswith(("HF_", "HUGGING"))}
        return {
            **{key: value for key, value in kept.items() if not key.upper().endswith("_PROXY")},
            **dict.fromkeys(("HF_ENDPOINT", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), self.url),
            **({"HF_TOKEN": token} if token else {}),
            "HF_HOME": str(home),
            "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }

    def serve_this_process(self, monkeypatch, home):
        """Point the client of the running process here, which is much quicker than starting one for each command."""
        import huggingface_hub
        from huggingface_hub import constants, file_download

        for key in [key for key in os.environ if key.upper().endswith("_PROXY")]:
            monkeypatch.delenv(key)
        for key, value in self.environment(home).items():
            monkeypatch.setenv(key, value)
        monkeypatch.setattr(constants, "ENDPOINT", self.url)
        template = self.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(
            file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False
        )  # old clients copy it
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        self._closes_session = getattr(huggingface_hub, "close_session", None)  # it holds the proxies that it found
        self._close_session()

    def _close_session(self):
        if self._closes_session:
            self._closes_session()

    def python(self, code, *arguments, home, token=TOKEN):
        """Run `code` as a client, and return the JSON on its last line of output."""
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        environment = self.environment(home, token)
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1]) if done.stdout.strip() else None

    def create(self, repo, private):
        self.seed(repo, {".gitattributes": b"*.parquet filter=lfs\n"}, private=private)

    def at(self, repo, revision):
        if repo not in self.repos:
            raise Refuse(404, "RepoNotFound")
        state = self.repos[repo]
        sha = state.branches.get(revision or "main", revision)
        if sha not in state.commits:
            raise Refuse(404, "RevisionNotFound")
        return sha, state.commits[sha]

    def append(self, repo, branch, files):
        state = self.repos[repo]
        sha = hashlib.sha1(f"{repo}:{len(state.commits)}:{self.url}".encode()).hexdigest()
        state.commits[sha], state.branches[branch] = files, sha
        return sha


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):  # tests kill clients
            super().handle()

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            parts.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(parts)

    def find_route(self, url):
        if self.command != "CONNECT" and url.netloc in ("", self.server.url.removeprefix("http://")):
            for methods, pattern, function in ROUTES:
                if self.command in methods and (match := pattern.fullmatch(url.path)):
                    return function, {key: value and unquote(value) for key, value in match.groupdict().items()}
        return None, {}

    def answer(self, function, arguments, fault):
        hub = self.server
        try:
            if isinstance(fault, Refuse):
                raise fault
            if function is None or isinstance(fault, int):
                raise Refuse(fault or 404, **({"Retry_After": 0} if fault == 429 else {}))
            state = hub.repos.get(arguments.get("repo"))
            if state and state.private and self.token not in (TOKEN, READ_TOKEN):
                raise Refuse(401, "RepoNotFound")
            result = function(hub, self, **arguments)
            return result if isinstance(result, tuple) else (200, result, {})
        except Refuse as refusal:
            headers = {key.replace("_", "-"): value for key, value in refusal.headers.items()}
            headers |= {"X-Error-Code": refusal.code} if refusal.code else {}
            return refusal.status, {"error": headers.get("X-Error-Message", refusal.code or "refused")}, headers

    def dispatch(self):
        hub, url = self.server, urlsplit(self.path)
        self.body, self.query = self.read_body(), parse_qs(url.query)
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        function, arguments = self.find_route(url)
        name = function.__name__ if function else f"unknown {self.path}"
        with hub.lock:
            fault = hub.faults[name].pop(0) if hub.faults.get(name) else None
            if callable(fault):
                fault = fault()
            status, payload, headers = (0, b"", {}) if fault == "drop" else self.answer(function, arguments, fault)
            hub.log.append((self.command, name, status))
            hub.bytes_served += len(payload) if name == "resolve" and self.command == "GET" else 0
        if fault in ("drop", "lose"):
            self.close_connection = True
            return
        if not isinstance(payload, bytes):
            payload, headers = json.dumps(payload).encode(), {**headers, "Content-Type": "application/json"}
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(payload)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(payload)

    do_GET = do_HEAD = do_POST = do_PUT = do_CONNECT = dispatch
