"""Pack each source from an S3 server on loopback, and count the bytes that it sends: from_bucket.py OUT GPT2 SRC...

Prints, for each source, its size and the bytes that were downloaded, with HTTP headers and listings.
"""

import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.s3 import S3


def relay(source, target, sizes):
    with suppress(OSError):
        while data := source.recv(1 << 20):
            sizes.append(len(data))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def counting_relay(port, sizes):
    """A server that passes each connection on to this port, and adds the size of what comes back to `sizes`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as store:
                threading.Thread(target=relay, args=(self.request, store, []), daemon=True).start()
                relay(store, self.request, sizes)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_address[1]}"


def main(out, gpt2, *sources):
    (out / "server").mkdir(parents=True)
    found, sizes = [], []
    with S3(out / "server") as s3:
        environment = {**os.environ, "AWS_ENDPOINT_URL": counting_relay(urlsplit(s3.url).port, sizes)}
        for number, source in enumerate(sources):
            url = s3.folder(source if source.is_dir() else {source.name: source.read_bytes()})
            options = ["--eos", "50256"] if source.is_dir() else ["--tokenizer", gpt2]
            command = [sys.executable, "-m", "tokenbale", "pack", url, "-o", out / str(number), "--workers", "2"]
            sizes.clear()
            subprocess.run([*command, *options], env=environment, stdout=sys.stderr, check=True)
            size = sum(file.stat().st_size for file in (source, *source.rglob("*")) if file.is_file())
            found.append({"size": size, "downloaded": sum(sizes)})
    print(json.dumps(found))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
