"""Starting a Ray instance on this machine, or joining a cluster."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from tokenbale._base.errors import UsageError

_CONNECT_SECONDS = 10
_ADDRESSES = "Give the head's HOST:PORT as `ray start --head` prints it, auto on one of its nodes, or local."
# Workers' output would land on stdout, which belongs to the result.
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


@contextmanager
def joined(address: str, cores: int) -> Iterator[None]:
    """Be connected to Ray during the block. A connection that the caller has made is used, and left open."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        if address.lower() == "local":
            stack.enter_context(on_loopback())
            stack.callback(ray.shutdown)
            # A count of TPUs is given because Ray asks the cloud's metadata service about any that it finds.
            ray.init("local", num_cpus=cores, num_gpus=0, resources={"TPU": 0}, include_dashboard=False, **_QUIET)
        else:
            stack.callback(ray.shutdown)
            _join(address)
        yield


@contextmanager
def on_loopback() -> Iterator[None]:
    """Make the Ray nodes that start in this block listen only on 127.0.0.1, and contact no other host.

    Even without a dashboard and with usage reports off, a head starts an API server that asks three clouds'
    metadata services where it runs. No setting prevents that, and tasks need no such server, so it is left out.
    """
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.services.start_api_server", return_value=(None, None)),
        # Under `uv run`, Ray would copy the current folder, data and all, for its workers.
        patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False, create=True),
    ):
        yield


def _join(address: str) -> None:
    if address != "auto":
        _require_listener(address)
    try:
        # By default Ray makes twenty long attempts.
        with patch("ray._private.ray_constants.NUM_REDIS_GET_RETRIES", 1, create=True):
            ray.init(address, **_QUIET)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UsageError(f"--ray {address}: cannot join the cluster ({reason}). {_ADDRESSES}") from None


def _require_listener(address: str) -> None:
    try:
        parts = urlsplit(address if "://" in address else f"ray://{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.scheme != "ray":
        raise UsageError(f"--ray {address}: this is not the address of a Ray head. {_ADDRESSES}")
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise UsageError(f"--ray {address}: nothing answers there ({error.strerror or error}). {_ADDRESSES}") from None
