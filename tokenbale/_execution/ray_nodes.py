"""Checks before work starts: every node has the driver's library versions, and sees the same folders."""

import os
import time
import uuid
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tokenbale._base.errors import TokenbaleError, UsageError
from tokenbale._storage import storage

_DEATH_SECONDS = 60
_ENCODERS = ("tokenbale", "pyarrow", "tokenizers", "zstandard")


def _on_each_node(function: Callable[[str], Any]) -> list[tuple[dict[str, Any], Any]]:
    """Call `function(node id)` on each node that can take tasks. A node that dies meanwhile is left out."""
    remote = ray.remote(num_cpus=0)(function)
    answers = []
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    asked = [remote.options(scheduling_strategy=place).remote(place.node_id) for place in places]
    for node, reference in zip(nodes, asked, strict=True):
        try:
            answers.append((node, ray.get(reference)))
        except RayTaskError:
            raise
        except RayError as error:
            if _stays_alive(node):
                raise UsageError(f"{_name(node)} runs no tasks ({type(error).__name__}). See its logs.") from None
    return answers


def _stays_alive(node: dict[str, Any]) -> bool:
    """Wait and see whether a node is really alive. Ray lists a dead one as alive until its health checks fail."""
    for _ in range(_DEATH_SECONDS):
        if not any(other["Alive"] and other["NodeID"] == node["NodeID"] for other in ray.nodes()):
            return False
        time.sleep(1)
    return True


def _name(node: dict[str, Any]) -> str:
    return f"Ray node {node['NodeManagerHostname']} ({node['NodeManagerAddress']})"


def require_same_libraries() -> None:
    """Refuse a cluster whose library versions differ, because its nodes could write different bytes."""
    names = _ENCODERS

    # Nested, so that it travels as code and runs where tokenbale is missing.
    def versions(_: str) -> list[str]:
        from importlib.metadata import distributions

        return [next((found.version for found in distributions(name=name)), "missing") for name in names]

    ours = versions("")
    for node, theirs in _on_each_node(versions):
        for name, here, there in zip(names, ours, theirs, strict=True):
            if here != there:
                raise UsageError(f"{name} is {here} here and {there} on {_name(node)}. Install {name}=={here} there.")


def require_shared(folder: str) -> None:
    """Check that each node can read a file that the driver writes in `folder`, and the other way round."""
    existing = folder
    while not storage.is_remote(existing) and not os.path.isdir(existing):
        existing = storage.parent(existing)
    probe = storage.join(folder, f".probe-{uuid.uuid4().hex}")

    def answer(node: str) -> str | None:
        try:
            storage.write(f"{probe}-{node}", storage.read(probe).to_pybytes())
        except FileNotFoundError:
            return "it does not see a file that was just written there"
        except (TokenbaleError, OSError) as error:
            return str(error).rstrip(".")
        return None

    try:
        storage.write(probe, b"tokenbale checks that every node sees this folder.\n")
        for node, problem in _on_each_node(answer):
            if problem or not storage.stat(f"{probe}-{node['NodeID']}"):
                raise UsageError(
                    f"{folder} is not shared with {_name(node)}: {problem or 'what it writes does not arrive'}. "
                    "Put the destination and --work-dir in a bucket, or on a file system that every node mounts at "
                    "the same path."
                )
    finally:
        storage.remove([probe, *(f"{probe}-{node['NodeID']}" for node in ray.nodes())], up_to=existing)
