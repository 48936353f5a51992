"""A real S3 server, SeaweedFS, on loopback and with dummy credentials.

    with S3(folder) as s3:
        url = s3.folder()  # s3://corpora/<a new name>

During the block, the environment points this process and its children at that server alone.
"""

import json
import os
import random
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

BUCKET = "corpora"
KEY, SECRET = "DUMMYWRITERKEY", "dummy/writer+secret"
READER_KEY, READER_SECRET = "DUMMYREADERKEY", "dummy/reader+secret"
_INSTALL = "micromamba create -y -p .cache/seaweedfs -c conda-forge seaweedfs"
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def free_ports(count):
    """Ports below the range that outgoing connections take, so that they are still free after a restart."""
    ports = set()
    while len(ports) < count:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port := random.SystemRandom().randrange(20_000, 32_000)))
            except OSError:
                continue
        ports.add(port)
    return list(ports)


class S3:
    def __init__(self, folder):
        pytest.importorskip("s3fs")
        cache = Path(__file__).resolve().parents[2] / ".cache/seaweedfs/bin"
        self._weed = shutil.which("weed") or shutil.which("weed", path=cache)
        if not self._weed:
            pytest.fail(f"SeaweedFS is missing. Install it with: {_INSTALL}")
        self._folder = Path(folder)
        self._ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        self.url = f"http://127.0.0.1:{self._ports['s3.port']}"

    def __enter__(self):
        import botocore.session
        import s3fs
        from botocore.config import Config

        accounts = [(KEY, SECRET, ["Admin"]), (READER_KEY, READER_SECRET, ["Read", "List"])]
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
            for key, secret, actions in accounts
        ]
        (self._folder / "accounts.json").write_text(json.dumps({"identities": identities}))
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "FSSPEC_"))}
        environment = {
            **{name: value for name, value in kept.items() if not name.upper().endswith("_PROXY")},
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull),
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        with ExitStack() as stack:
            stack.enter_context(patch.dict(os.environ, environment, clear=True))
            s3fs.S3FileSystem.clear_instance_cache()
            once = Config(retries={"total_max_attempts": 1})
            self.client = botocore.session.Session().create_client("s3", endpoint_url=self.url, config=once)
            stack.callback(self.kill)
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def start(self):
        """Start the server on its old ports and files, and wait until it takes a write."""
        from botocore.exceptions import BotoCoreError, ClientError

        flags = {
            **self._ports,
            **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1"),
            "dir": ".",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "master.raftHashicorp": "true",
            "master.electionTimeout": "1s",
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "accounts.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [self._weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, env={}, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if not self.client.list_buckets()["Buckets"]:
                    self.client.create_bucket(Bucket=BUCKET)
                return self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
            except (BotoCoreError, ClientError):
                time.sleep(0.1)
        raise RuntimeError(f"SeaweedFS did not start:\n{(self._folder / 'log').read_text()[-3000:]}")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def folder(self, files=None):
        """The URL of a new folder, holding a local folder's files or a dict of path to bytes."""
        name = uuid.uuid4().hex
        if isinstance(files, Path):
            name += f"/{files.name}"  # manifests name a source by its last step
            files = {
                path.relative_to(files).as_posix(): path.read_bytes() for path in files.rglob("*") if path.is_file()
            }
        for path, data in (files or {}).items():
            self.client.put_object(Bucket=BUCKET, Key=f"{name}/{path}", Body=data)
        return f"s3://{BUCKET}/{name}"

    def files(self, url):
        """Path to bytes of all that lies below `url`, read without tokenbale."""
        prefix = url.removeprefix(f"s3://{BUCKET}/") + "/"
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        keys = [item["Key"] for page in pages for item in page.get("Contents", []) if not item["Key"].endswith("/")]
        return {key[len(prefix) :]: self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}
